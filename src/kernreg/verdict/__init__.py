"""The judge, and what follows from its verdicts. Nothing here reads a file or starts a process."""
