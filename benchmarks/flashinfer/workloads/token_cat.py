"""FLUX.2 token concatenation with NVFP4 quantisation, in two steps."""

from common import token_cat


class Nvfp4(token_cat.Nvfp4):
    """Concatenate, then fp4_quantize. It needs Blackwell, and has never run on it."""

    title = "NVFP4 token concatenation"
