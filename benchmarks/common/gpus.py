"""Reasons for `Workload.unsupported`."""


def below(gpu, least, why=""):
    """Return a reason to skip, unless this is an NVIDIA GPU of at least that capability."""
    if gpu.capability and gpu.capability >= least:
        return None
    return f"needs compute capability {_dotted(least)} or more{why}, and {_has(gpu)}"


def other_than(gpu, capabilities):
    if gpu.capability in capabilities:
        return None
    return f"needs compute capability {' or '.join(map(_dotted, capabilities))}, and {_has(gpu)}"


def short_of_memory(gpu, gibibytes):
    if gpu.memory and gpu.memory < gibibytes * 2**30:
        return f"needs {gibibytes} GiB of GPU memory, and has {gpu.memory / 2**30:.0f}"
    return None


def _has(gpu):
    return f"the {gpu.name} has {_dotted(gpu.capability) if gpu.capability else 'none'}"


def _dotted(capability):
    return "{}.{}".format(*capability)
