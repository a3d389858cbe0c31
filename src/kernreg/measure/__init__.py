"""The controlling side of a measurement: it starts workers and collects their samples."""
