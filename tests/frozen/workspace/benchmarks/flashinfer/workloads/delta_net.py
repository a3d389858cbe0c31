from common.declared import Call


class Chunked(Call):
    title = "gated delta net prefill"
    param_names = ("batch", "tokens", "k_heads", "v_heads", "k_dim", "v_dim")
    params = ([1], [512], [16], [32], [128], [128])
