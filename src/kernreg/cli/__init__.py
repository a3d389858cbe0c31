"""The command line. `parser` declares the commands."""
