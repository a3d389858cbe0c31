from common.declared import Declared
from kernreg import Budget


class Schnell(Declared):
    title = "4-bit FLUX.1-schnell"
    param_names = ("steps", "quantized_t5")
    params = ([4, 30], [True])
    budgets = (Budget("RTX 4090", 7.15, where={"steps": 30}),)

    def time_image(self, *shape): ...
