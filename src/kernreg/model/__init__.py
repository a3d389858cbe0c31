"""Records, revisions, workloads' specs, series and timelines: data, with no I/O."""
