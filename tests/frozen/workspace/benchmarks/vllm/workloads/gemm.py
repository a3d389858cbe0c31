from common.declared import Call


class ScaledFp8(Call):
    title = operation = "scaled FP8 GEMM"
    param_names = ("m", "n", "k")
    params = ([16, 4096], [14336], [8192])
    arithmetic = "float8"
    first_calls = 0
