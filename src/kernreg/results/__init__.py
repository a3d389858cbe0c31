"""Results on disk. They are asv's files, with a further key for what asv has no field for."""
