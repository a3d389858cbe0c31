from typing import ClassVar

from common.declared import Call


class _Quantize(Call):
    param_names = ("tokens", "hidden")

    @classmethod
    def shapes_for(cls, model):
        return [(tokens, model.hidden) for tokens in (16, 4096)]


class PerTokenFp8(_Quantize):
    title = operation = "per-token FP8 quantisation"
    presets: ClassVar = {"llama-3.1-8b": 1}


class PerGroupFp8(_Quantize):
    title = operation = "per-group FP8 quantisation"
    presets: ClassVar = {"deepseek-v3": 8}
