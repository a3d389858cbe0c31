from common.declared import Call
from kernreg import Cases


class Paged(Call):
    """One decode step of a batch of requests, over a paged KV cache."""

    title = "paged decode"
    version = "2"
    operation = "decode attention"
    param_names = ("batch", "context", "heads", "kv_heads", "head_dim")
    params = Cases(
        [
            (32, 2048, 32, 8, 128),
            (1, 16384, 32, 8, 128),
            (1, 16384, 16, 2, 128),
            (8, (1, 17, 2049, 8191), 32, 8, 128),
        ]
    )
