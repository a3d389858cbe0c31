from common.declared import Call


class _TurboQuant(Call):
    param_names = ("preset", "dtype", "layers", "blocks", "block_size", "heads", "head_dim")
    params = (
        ["turboquant_k8v4", "turboquant_3bit_nc"],
        ["bfloat16"],
        [24],
        [4096],
        [16],
        [2],
        [64],
    )
    traffic = "raw_bytes"
    first_calls = 0


class Encode(_TurboQuant):
    title = "TurboQuant encode"


class Decode(_TurboQuant):
    title = "TurboQuant decode"
