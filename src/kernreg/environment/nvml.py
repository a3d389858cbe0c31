"""An NVIDIA card, as its driver describes it. Nothing here changes a setting."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pynvml

from kernreg.errors import KernregError
from kernreg.model.measurement import Disturbance, Gpu

_NO_SUCH_CARD = (
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
    pynvml.NVML_ERROR_INVALID_ARGUMENT,
    pynvml.NVML_ERROR_NOT_FOUND,
)
# The other reasons for a low clock are an idle card, and clocks that its owner has set.
_THROTTLES = {
    pynvml.nvmlClocksThrottleReasonSwPowerCap: Disturbance.POWER,
    pynvml.nvmlClocksThrottleReasonSwThermalSlowdown: Disturbance.HEAT,
    pynvml.nvmlClocksThrottleReasonHwThermalSlowdown: Disturbance.HEAT,
    pynvml.nvmlClocksThrottleReasonHwSlowdown: Disturbance.BRAKE,
    pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown: Disturbance.BRAKE,
}


@dataclass(frozen=True)
class Card:
    """A reading is None where the driver withholds it, as on some virtual GPUs."""

    gpu: Gpu
    device: Any
    board: Any
    """The whole card, which differs from `device` only for a MIG slice."""

    @classmethod
    def find(cls, visible: str) -> "Card | None":
        """Open the card that an entry of CUDA_VISIBLE_DEVICES names, counted in NVML's order."""
        if visible in ("", "-1"):
            return None
        try:
            pynvml.nvmlInit()
            return cls._open(visible)
        except pynvml.NVMLError as error:
            if error.value in _NO_SUCH_CARD:
                return None
            raise KernregError(
                f"NVIDIA's driver cannot describe the GPU: {error}. Check `nvidia-smi`, or hide "
                "the GPU with CUDA_VISIBLE_DEVICES=''."
            ) from None

    @classmethod
    def _open(cls, visible: str) -> "Card":
        if visible.isdecimal():
            device = board = pynvml.nvmlDeviceGetHandleByIndex(int(visible))
        else:
            device = board = pynvml.nvmlDeviceGetHandleByUUID(visible)
        if visible.startswith("MIG-"):
            board = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(device)
        elif (mig := _optional(pynvml.nvmlDeviceGetMigMode, device)) and mig[0]:
            raise KernregError(
                "The GPU is partitioned, and a slice must not pass for the whole card. Set "
                "CUDA_VISIBLE_DEVICES to the slice's MIG-… name from `nvidia-smi -L`."
            )
        memory = _optional(pynvml.nvmlDeviceGetMemoryInfo, device)
        gpu = Gpu(
            name=pynvml.nvmlDeviceGetName(device),
            memory=memory.total if memory else None,
            capability=tuple(pynvml.nvmlDeviceGetCudaComputeCapability(board)),
            driver=pynvml.nvmlSystemGetDriverVersion(),
        )
        return cls(gpu, device, board)

    def uuid(self) -> str | None:
        uuid: str | None = _optional(pynvml.nvmlDeviceGetUUID, self.device)
        return uuid

    def cuda_major(self) -> int:
        """Return the major version of the newest CUDA that the driver supports."""
        return int(_optional(pynvml.nvmlSystemGetCudaDriverVersion) or 0) // 1000

    def throttles(self) -> set[Disturbance] | None:
        """Return what holds the clock down at this moment."""
        bits = _optional(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self.board)
        return None if bits is None else {cause for bit, cause in _THROTTLES.items() if bits & bit}

    def processes(self) -> list[int] | None:
        """Return the processes that use the card. A container sees the host's ids, or zeros."""
        listed = _optional(pynvml.nvmlDeviceGetComputeRunningProcesses, self.device)
        return None if listed is None else [process.pid for process in listed]

    def exclusive(self) -> bool:
        """Return whether the compute mode keeps a second process out."""
        return bool(_optional(pynvml.nvmlDeviceGetComputeMode, self.board))

    def rated_bandwidth(self) -> float | None:
        """Return bytes per second, from the memory's top clock and the width of its bus."""
        megahertz = _optional(pynvml.nvmlDeviceGetMaxClockInfo, self.device, pynvml.NVML_CLOCK_MEM)
        bits = _optional(pynvml.nvmlDeviceGetMemoryBusWidth, self.device)
        return float(2e6 * megahertz * bits / 8) if megahertz and bits else None


def _optional(query: Callable[..., Any], *arguments: object) -> Any:
    with contextlib.suppress(pynvml.NVMLError):
        return query(*arguments)
    return None
