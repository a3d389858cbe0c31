"""The toy library that the workspace beside this file was measured on."""


def files(*, seconds=0.002, factor=2):
    ops = f"""
        import time, torch
        def double(x, inplace=False):
            time.sleep({seconds})
            return x.mul_({factor}) if inplace else x * {factor}
        def quantize(x):
            scale = x.abs().max() / 127
            return (x / scale).to(torch.int8), scale
    """
    return {"toy/__init__.py": "", "toy/ops.py": ops}


RELEASES = {
    "0.9": {"toy/__init__.py": ""},
    "1.0": files(),
    "1.1": files(seconds=0.02),
    "1.2": files(seconds=0.02, factor=3),
}
