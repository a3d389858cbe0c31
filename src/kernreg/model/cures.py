"""Recognising errors that are the machine's fault: it lacks a driver, a torch or a network."""

import re

NEWER_DRIVER = "It needs a newer NVIDIA driver"
OTHER_TORCH = "It needs the torch that it was built against"
_CURES = {
    NEWER_DRIVER: re.compile(
        r"(?i)PTX was compiled with an unsupported toolchain|UNSUPPORTED_?PTX_?VERSION"
        r"|driver version is insufficient|driver on your system is too old"
        r"|requires a newer (CUDA )?driver"
    ),
    "It needs an NVIDIA GPU and its driver": re.compile(
        r"(?i)Found no NVIDIA driver|\blibcuda\.so[.\d]*: cannot open|\b0 active drivers"
    ),
    "It needs a build of torch for its version of CUDA": re.compile(
        r"(?i)not compiled with CUDA|without ATen_cuda"
        r"|\blib(torch_cuda|c10_cuda|cudart|cublas\w*|cudnn\w*|nvrtc)\.so[.\d]*: cannot open"
    ),
    "It needs files that it downloads, and so a network": re.compile(
        r"Temporary failure in name resolution|Network is unreachable"
        r"|refusing to download|(Invalid|Failed to get) checksums\.txt"
    ),
    OTHER_TORCH: re.compile(
        r"undefined symbol: (_Z[A-Z]*(2at|3c10|5torch|6caffe2)|(aoti_)?torch_)"
    ),
}


def cure_for(error: str) -> str:
    """Return a sentence on what the machine lacks, or an empty string for any other error."""
    return next((cure for cure, pattern in _CURES.items() if pattern.search(error)), "")
