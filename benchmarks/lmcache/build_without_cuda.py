"""Builds lmcache with no CUDA extension: python build_without_cuda.py SOURCE TARGET

TurboQuant's kernels are Triton, but its import needs one of the C++ extensions. The project's
setup.py would also compile the storage backends, and generate gRPC stubs.
"""

import os
import sys
from pathlib import Path

import setuptools


def main(source, target):
    sys.path.insert(0, str(source))
    os.environ["NO_GPU_EXT"] = "1"
    from setup_extensions.common_cpp import build_common_cpp

    extensions, commands = build_common_cpp()
    (source / "lmcache").rename(target / "lmcache")
    setuptools.setup(
        name="lmcache",
        packages=[],
        ext_modules=[module for module in extensions if "native" in module.name],
        cmdclass=commands,
        script_args=["build_ext", "--build-lib", str(target)],
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
