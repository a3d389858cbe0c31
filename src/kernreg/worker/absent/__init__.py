"""Compiling a call's kernels for a GPU that is not there, without running any of them."""
