"""Read GPU machine code out of ELF files and fat binaries, with no CUDA tool.

The files may come from anyone, so the work on each is bounded by its size.
"""
