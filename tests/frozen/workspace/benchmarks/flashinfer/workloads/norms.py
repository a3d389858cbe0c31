from common.declared import Call


class HugeRms(Call):
    title = "rmsnorm of over 2³¹ values"
    param_names = ("tokens", "hidden")
    params = ([175000], [12288])
    first_calls = 0
