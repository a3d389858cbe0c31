"""Making Triton and tvm-ffi compile for a GPU that is absent, and launch nothing."""

import inspect
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from kernreg.binaries.cubin import configs_in, digest_of
from kernreg.binaries.elf import sections_of
from kernreg.model.measurement import Launch, LaunchConfig
from kernreg.model.targets import Target


def install_triton(
    target: Target, on_launch: Callable[[Launch], None], refuse: Callable[[str], None]
) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    gpu = GPUTarget("cuda", target.sm, 32) if target.sm else GPUTarget("hip", target.arch, 64)
    card = {
        "arch": target.arch,
        "max_shared_mem": target.shared,
        "multiprocessor_count": target.multiprocessors,
        "warpSize": gpu.warp_size,
    }
    driver = SimpleNamespace(
        get_current_target=lambda: gpu,
        get_current_device=lambda: 0,
        get_current_stream=lambda _=0: 0,
        get_active_torch_device=lambda: sys.modules["torch"].device("cuda", 0),
        get_benchmarker=lambda: None,
        utils=SimpleNamespace(get_device_properties=lambda _: card),
    )
    triton.runtime.driver.set_active(driver)
    compile_only, tune = triton.JITFunction.run, triton.runtime.Autotuner.run

    def run(function: Any, *args: Any, grid: Any, warmup: bool, **options: Any) -> Any:
        kernel = compile_only(function, *args, grid=grid, warmup=True, **options)
        if warmup:
            refuse(f"it launches the compiled {kernel.name} by itself")
        if kernel.metadata.shared > target.shared:
            raise triton.OutOfResources(kernel.metadata.shared, target.shared, "shared memory")
        if callable(grid):
            named = {name: options[name] for name in function.arg_names if name in options}
            bound = inspect.signature(function.fn).bind(*args, **named)
            bound.apply_defaults()
            grid = grid(bound.arguments)
        on_launch(Launch(kernel.name, _config_of(kernel, (*map(int, grid), 1, 1)[:3], gpu)))
        return kernel

    def run_tuned(tuner: Any, *args: Any, **options: Any) -> Any:
        if len(tuner.configs) > 1:
            refuse(f"{tuner.base_fn.__name__} tunes itself by timing")
        return tune(tuner, *args, **options)

    triton.JITFunction.run, triton.runtime.Autotuner.run = run, run_tuned


def _config_of(kernel: Any, grid: tuple[int, ...], target: Any) -> LaunchConfig:
    block, shared = (kernel.metadata.num_warps * target.warp_size, 1, 1), kernel.metadata.shared
    if target.backend == "cuda":
        config = dict(configs_in(kernel.asm["cubin"]))[kernel.name]
        return config._replace(shared=config.shared + shared, grid=grid, block=block)
    listing, binary = kernel.asm["amdgcn"], kernel.asm["hsaco"]
    (text,) = (section for section in sections_of(binary) if section.name == ".text")
    registers, local = (
        int(re.findall(rf"\.{key}:\s+(\d+)", listing)[0])
        for key in ("vgpr_count", "private_segment_fixed_size")
    )
    instructions = len(re.findall(r"(?m)^\t[a-z]+_\w+", listing))
    code = digest_of(binary[text.start : text.start + text.size])
    return LaunchConfig(code, instructions, registers, local, shared, grid, block)


def install_tvm_ffi(on_call: Callable[[bytes], None]) -> None:
    """Replace each module that the JIT builds with a stub, since loading it needs a driver."""
    import tvm_ffi

    load = tvm_ffi.load_module

    class Unloaded:
        def __init__(self, path: Path) -> None:
            self._content = path.read_bytes()  # A library may move the file once it is loaded.

        def __getattr__(self, name: str) -> Callable[..., None]:
            if name.startswith("__"):
                raise AttributeError(name)
            return lambda *_: on_call(self._content)

    def load_module(path: str | Path, *args: Any, **options: Any) -> Any:
        is_installed = any(map(Path(path).is_relative_to, sys.path))
        return load(path, *args, **options) if is_installed else Unloaded(Path(path))

    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "tvm_ffi" and vars(module).get("load_module") is load:
            vars(module)["load_module"] = load_module
