"""Building a FLUX.1-schnell pipeline of a given size, with seeded random weights."""

import contextlib
import zlib
from dataclasses import dataclass

import torch

from kernreg import Skip

LATENT_CHANNELS = 16
VAE_SCALE, VAE_SHIFT = 0.3611, 0.1159
PATCH_PIXELS = 16  # the VAE's 8, times the transformer's patches of 2


@dataclass(frozen=True)
class Size:
    dtype: str
    pixels: int
    text_tokens: int
    dual_layers: int
    single_layers: int
    heads: int
    rope_axes: tuple[int, int, int]
    vae_channels: tuple[int, int, int, int]
    vae_layers: int
    vae_groups: int
    t5: dict
    clip: dict


FULL = Size(
    dtype="bfloat16",
    pixels=1024,
    text_tokens=512,
    dual_layers=19,
    single_layers=38,
    heads=24,
    rope_axes=(16, 56, 56),
    vae_channels=(128, 256, 512, 512),
    vae_layers=2,
    vae_groups=32,
    t5={"vocab_size": 32128, "num_layers": 24, "d_model": 4096, "num_heads": 64, "d_ff": 10240},
    clip={
        "vocab_size": 49408,
        "num_hidden_layers": 12,
        "hidden_size": 768,
        "num_attention_heads": 12,
        "intermediate_size": 3072,
    },
)
SMALL = Size(
    dtype="float32",
    pixels=64,
    text_tokens=16,
    dual_layers=2,
    single_layers=4,
    heads=2,
    rope_axes=(8, 12, 12),
    vae_channels=(8, 16, 32, 32),
    vae_layers=1,
    vae_groups=4,
    t5={"vocab_size": 32, "num_layers": 1, "d_model": 64, "num_heads": 1, "d_ff": 128},
    clip={
        "vocab_size": 32,
        "num_hidden_layers": 1,
        "hidden_size": 32,
        "num_attention_heads": 2,
        "intermediate_size": 64,
    },
)


def import_diffusers():
    if torch.__version__ < "2.6":  # a TorchVersion, which compares as a version
        raise Skip("transformers 5 needs torch 2.6 or later: upgrade, or pass --with torch==2.6.0")
    import transformers.utils

    # Releases before 0.35.2 import this name, which transformers 5 dropped. Supplying it keeps
    # the whole history on one transformers.
    vars(transformers.utils).setdefault("FLAX_WEIGHTS_NAME", "flax_model.msgpack")
    import diffusers

    _ = diffusers.FluxPipeline  # diffusers imports lazily
    return diffusers


def build(diffusers, size, prompt, device):
    import transformers

    with _unallocated(getattr(torch, size.dtype)):
        models = {
            "transformer": diffusers.FluxTransformer2DModel(
                in_channels=4 * LATENT_CHANNELS,
                num_layers=size.dual_layers,
                num_single_layers=size.single_layers,
                num_attention_heads=size.heads,
                attention_head_dim=sum(size.rope_axes),
                axes_dims_rope=size.rope_axes,
                joint_attention_dim=size.t5["d_model"],
                pooled_projection_dim=size.clip["hidden_size"],
                guidance_embeds=False,
            ),
            "vae": diffusers.AutoencoderKL(
                down_block_types=("DownEncoderBlock2D",) * 4,
                up_block_types=("UpDecoderBlock2D",) * 4,
                block_out_channels=size.vae_channels,
                layers_per_block=size.vae_layers,
                norm_num_groups=size.vae_groups,
                latent_channels=LATENT_CHANNELS,
                sample_size=size.pixels,
                use_quant_conv=False,
                use_post_quant_conv=False,
                scaling_factor=VAE_SCALE,
                shift_factor=VAE_SHIFT,
            ),
            "text_encoder_2": transformers.T5EncoderModel(
                transformers.T5Config(d_kv=64, feed_forward_proj="gated-gelu", **size.t5)
            ),
            "text_encoder": transformers.CLIPTextModel(
                transformers.CLIPTextConfig(bos_token_id=0, eos_token_id=2, **size.clip)
            ),
        }
    pipeline = diffusers.FluxPipeline(
        scheduler=diffusers.FlowMatchEulerDiscreteScheduler(shift=1.0),
        tokenizer=_tokenizer(prompt, 77),
        tokenizer_2=_tokenizer(prompt, size.text_tokens),
        **{name: _randomised(model, device) for name, model in models.items()},
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def noise(size, device):
    patches = (size.pixels // PATCH_PIXELS) ** 2
    values = torch.randn(
        1, patches, 4 * LATENT_CHANNELS, device=device, generator=_generator("noise", device)
    )
    return values.to(getattr(torch, size.dtype))


@contextlib.contextmanager
def _unallocated(dtype):
    default = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        with torch.device("meta"):
            yield
    finally:
        torch.set_default_dtype(default)


def _generator(name, device):
    return torch.Generator(device).manual_seed(zlib.crc32(name.encode()))


def _randomised(model, device):
    """Each weight is seeded by its name, so every release gets the same model.

    The scales keep activations near 1 through all layers, as trained weights do.
    """
    model.to_empty(device=device).eval().requires_grad_(False)
    for name, weight in model.named_parameters():
        if weight.dim() > 1:
            # T5 does not scale its attention scores: its queries are expected to be small.
            gain = 1 / 8 if name.endswith("SelfAttention.q.weight") else 1
            mean, deviation = 0, gain * weight[0].numel() ** -0.5
        else:
            mean, deviation = int(name.endswith("weight")), 0.1
        weight.normal_(mean, deviation, generator=_generator(name, device))
    for name, buffer in model.named_buffers():
        if not name.endswith("position_ids"):
            raise ValueError(f"this release has a buffer that nothing fills: {name}")
        buffer.copy_(torch.arange(buffer.shape[-1]))
    return model


def _tokenizer(prompt, length):
    """A tokenizer with one token a word, since the real vocabularies would be downloads."""
    import tokenizers
    import transformers

    words = dict.fromkeys(["<pad>", *prompt.split()])
    vocabulary = {word: number for number, word in enumerate(words)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<pad>"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token="<pad>", model_max_length=length
    )
