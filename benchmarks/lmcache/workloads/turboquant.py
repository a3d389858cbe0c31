"""TurboQuant, which compresses a KV cache to between 3 and 8 bits a value.

Its format is lmcache's to change, so the reference is the cache itself: a round trip must come as
close to it as the preset's bits allow.
"""

import inspect
from types import SimpleNamespace

import torch

from common import gpus
from kernreg import Workload, WrongOutput, import_first

# Each tolerance is a third above the error of a right round trip of normal data. Other shapes move
# that error by less.
_TOLERANCES = {
    "turboquant_k8v4": 0.08,
    "turboquant_4bit_nc": 0.11,
    "turboquant_k3v4_nc": 0.175,
    "turboquant_3bit_nc": 0.225,
}


class _TurboQuant(Workload):
    param_names = ("preset", "dtype", "layers", "blocks", "block_size", "heads", "head_dim")
    params = (list(_TOLERANCES), ["bfloat16"], [24], [4096], [16], [2], [64])
    compile_ahead = True
    traffic = "raw_bytes"

    @classmethod
    def unsupported(cls, gpu):
        return gpus.below(gpu, (8, 0))

    def load(self):
        modules = ("serde.turboquant", "api")
        return [import_first(f"lmcache.v1.distributed.{module}") for module in modules]

    def setup(self, preset, dtype, layers, blocks, block_size, heads, head_dim):
        turboquant, api = self.load()
        config = turboquant.TurboQuantSerdeConfig(preset, head_dim=head_dim, block_size=block_size)
        self.serializer = turboquant.TurboQuantSerializer(config)
        self.deserializer = turboquant.TurboQuantDeserializer(config)
        keyed = "key" in inspect.signature(self.serializer.serialize).parameters  # from 0.5.3
        self.key = [api.ObjectKey(chunk_hash=b"", model_name="", kv_rank=0)] if keyed else []
        self.tolerance = _TOLERANCES.get(preset, max(_TOLERANCES.values()))

        shape = (2, layers, blocks * block_size, heads * head_dim)
        cache = torch.randn(shape, dtype=getattr(torch, dtype), device=self.device)
        layout = api.MemoryLayoutDesc([cache.shape], [cache.dtype])
        size = self.serializer.estimate_serialized_size(layout)
        self.raw = SimpleNamespace(tensor=cache)
        self.packed = SimpleNamespace(tensor=cache.new_empty(size, dtype=torch.uint8))

    def encode(self):
        written = self.serializer.serialize(self.raw, self.packed, *self.key)
        if written != (estimate := len(self.packed.tensor)):
            raise WrongOutput(f"it wrote {written} bytes, and had estimated {estimate}")
        return self.packed.tensor

    def decode(self, into):
        self.deserializer.deserialize(self.packed, into, *self.key)
        return into.tensor

    def blank(self):
        return SimpleNamespace(tensor=torch.full_like(self.raw.tensor, torch.nan))

    def reference(self, *shape):
        return self.raw.tensor

    def facts(self, *shape):
        raw, packed = self.raw.tensor, self.packed.tensor
        return {
            "raw_bytes": raw.nbytes,
            "compressed_bytes": packed.nbytes,
            "ratio": raw.nbytes / packed.nbytes,
            **quality(raw, self.decode(self.blank())),
        }


class Encode(_TurboQuant):
    """TurboQuantSerializer on a KV cache of 768 MiB."""

    title = "TurboQuant encode"

    def time_call(self, *shape):
        return self.encode()

    def interpret(self, output):
        return self.decode(self.blank())


class Decode(_TurboQuant):
    """TurboQuantDeserializer on a KV cache of 768 MiB."""

    title = "TurboQuant decode"

    def setup(self, *shape):
        super().setup(*shape)
        self.encode()
        self.restored = self.blank()

    def time_call(self, *shape):
        return self.decode(self.restored)


def quality(original, restored):
    """Compute the errors layer by layer, since a whole cache may not fit in float64."""
    sums, worst = 0, []
    for x, y in zip(original.flatten(0, 1), restored.flatten(0, 1), strict=True):
        x, y = x.flatten().double(), y.flatten().double()
        distance = (x - y).abs()
        sums += torch.stack([x.sum(), y.sum(), x @ x, y @ y, x @ y, distance.sum()])
        worst.append(distance.max())
    x, y, xx, yy, xy, distance = (sums / original.numel()).tolist()
    return {
        "correlation": (xy - x * y) / ((xx - x * x) * (yy - y * y)) ** 0.5,
        "mean_error": distance,
        "max_error": float(torch.stack(worst).max()),
    }
