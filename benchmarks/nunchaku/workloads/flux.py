"""FLUX.1-schnell with nunchaku's 4-bit weights. This has never run on a GPU or with nunchaku."""

import os
import platform

import torch

from common import flux, gpus
from kernreg import Budget, Skip, import_first

_MODELS = {
    "FLUX_PIPELINE": "black-forest-labs/FLUX.1-schnell",
    "FLUX_TRANSFORMER": (
        "mit-han-lab/nunchaku-flux.1-schnell/svdq-{precision}_r32-flux.1-schnell.safetensors"
    ),
    "FLUX_T5": "mit-han-lab/nunchaku-t5/awq-int4-flux.1-t5xxl.safetensors",
}
# The seconds that nunchaku's own speed test expects. It allows a tenth more.
_EXPECTED = {"RTX 3090": 16.05321, "RTX 4090": 6.49650, "RTX 5090": 4.79388}
# The GiB needed with the quantised T5 and without: one more than nunchaku's own test allows.
_MEMORY = {True: 13, False: 18}
_PIXELS, _THUMBNAIL = 1024, 32


def _model(name):
    return os.environ.get(name) or _MODELS[name]


class Schnell(flux.FullSize):
    """One 1024×1024 image from real weights, of which it downloads 43 GB. It has never been run."""

    title = "4-bit FLUX.1-schnell"
    param_names = ("steps", "quantized_t5")
    params = ([4, 30], [True])
    budgets = tuple(
        Budget(gpu, 1.1 * seconds, where={"steps": 30, "quantized_t5": True})
        for gpu, seconds in _EXPECTED.items()
    )
    # Four bits change the picture's details, so only its thumbnail is compared. The tolerance is a
    # guess.
    tolerance = 0.35
    timeout = 4 * 3600  # the downloads count

    @classmethod
    def unsupported(cls, gpu):
        if platform.machine() != "x86_64":
            return f"needs an x86-64 host, for nunchaku has no wheel for {platform.machine()}"
        # It also has kernels for 7.5, but only in float16 and with no quantised T5.
        others = gpus.other_than(gpu, [(8, 0), (8, 6), (8, 9), (12, 0)])
        return others or gpus.short_of_memory(gpu, _MEMORY[True])

    def load(self):
        return import_first("nunchaku"), import_first("diffusers").FluxPipeline

    def setup(self, steps, quantized_t5):
        needed = _MEMORY[quantized_t5]
        if self.device == "cuda" and torch.cuda.mem_get_info()[1] < needed << 30:
            raise Skip(f"needs {needed} GiB of GPU memory")
        nunchaku, pipeline = self.load()
        precision = import_first("nunchaku.utils").get_precision()
        weights = _model("FLUX_TRANSFORMER").replace("{precision}", precision)
        parts = {
            "transformer": nunchaku.NunchakuFluxTransformer2dModel.from_pretrained(
                weights, offload=False
            )
        }
        if quantized_t5:
            t5 = nunchaku.NunchakuT5EncoderModel.from_pretrained(_model("FLUX_T5"))
            parts["text_encoder_2"] = t5
        self.pipeline = _pretrained(pipeline, **parts).to(self.device)

    def time_image(self, steps, quantized_t5):
        return _image(self.pipeline, steps)

    def interpret(self, output):
        pixels = torch.from_numpy(import_first("numpy").array(output)).permute(2, 0, 1) / 255
        return torch.nn.functional.adaptive_avg_pool2d(pixels, _THUMBNAIL)

    def reference(self, steps, quantized_t5):
        """Run diffusers on the bf16 weights, a layer at a time. They are 33 GB of the download."""
        pipeline = _pretrained(self.load()[1])
        pipeline.enable_sequential_cpu_offload()
        return self.interpret(_image(pipeline, steps))


def _pretrained(pipeline, **parts):
    loaded = pipeline.from_pretrained(_model("FLUX_PIPELINE"), torch_dtype=torch.bfloat16, **parts)
    loaded.set_progress_bar_config(disable=True)
    return loaded


def _image(pipeline, steps):
    return pipeline(
        flux.PROMPT,
        height=_PIXELS,
        width=_PIXELS,
        guidance_scale=flux.GUIDANCE,
        num_inference_steps=steps,
        generator=torch.Generator().manual_seed(0),
        output_type="pil",  # as in the test that the budgets come from
    ).images[0]
