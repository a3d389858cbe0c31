"""The records that all of kernreg shares. Nothing here reads a file or starts a process."""
