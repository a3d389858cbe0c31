"""FLUX.1-schnell from prompt to image, with random weights: nothing is downloaded."""

from common import flux, gpus
from kernreg import Sampling, Workload

from . import flux_model, flux_reference


class _Flux(Workload):
    param_names = ("steps",)
    size: flux_model.Size

    def load(self):
        return flux_model.import_diffusers()

    def setup(self, steps):
        self.pipeline = flux_model.build(self.load(), self.size, flux.PROMPT, self.device)
        # Releases draw the noise from a seed in different ways, so it is given to them.
        self.noise = flux_model.noise(self.size, self.device)

    def time_image(self, steps):
        return self.pipeline(
            flux.PROMPT,
            height=self.size.pixels,
            width=self.size.pixels,
            guidance_scale=flux.GUIDANCE,
            num_inference_steps=steps,
            max_sequence_length=self.size.text_tokens,
            latents=self.noise,
            output_type="pt",
        ).images

    def reference(self, steps):
        return flux_reference.image(self.pipeline, self.size, flux.PROMPT, self.noise, steps)


class SmallRandomWeights(_Flux):
    """A miniature FLUX pipeline with random weights, on the CPU: mostly diffusers' own overhead."""

    title = "miniature random-weight FLUX"
    params = ([4],)
    device = "cpu"
    size = flux_model.SMALL
    tolerance = 1e-4
    sampling = Sampling(seconds=0.5)


class FullRandomWeights(_Flux, flux.FullSize):
    """FLUX.1-schnell at full size with random weights: one 1024×1024 image in bf16."""

    title = "random-weight FLUX"
    params = ([4],)
    size = flux_model.FULL
    tolerance = 0.03

    @classmethod
    def unsupported(cls, gpu):
        return gpus.short_of_memory(gpu, 44)


class LongRandomWeights(FullRandomWeights):
    """Full-size FLUX with random weights at 30 steps. It has one process, which takes a minute."""

    title = "long random-weight FLUX"
    params = ([30],)
    processes = 1
    first_calls = 0
