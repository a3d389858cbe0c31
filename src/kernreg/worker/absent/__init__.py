"""Following a call on a GPU that is absent: its kernels are compiled, and none of them runs."""
