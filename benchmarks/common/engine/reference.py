"""A small model with real random weights, which an engine serves and transformers checks."""

import copy
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch

from kernreg import Skip, WrongOutput

from .configs import Config, language_part, transformers_model
from .interface import Tokens

# An engine may be this many times as far from float32 as transformers is at the same precision.
_ALLOWANCE = 2.5
# In an FP8 checkpoint, each block's scale is this times 1, 2 or 4, so no weight is rounded again.
_SCALE = 2.0**-11
_PROJECTION = re.compile(r"\.layers\.\d+\..*_proj\w*$")


def block_of(config: Config) -> list[int] | None:
    """Return the block of a model in block FP8, the one quantised format that is written here."""
    quantisation = config.get("quantization_config") or {}
    is_fp8 = quantisation.get("quant_method") == "fp8"
    return quantisation.get("weight_block_size") if is_fp8 else None


@contextmanager
def by_transformers() -> Iterator[None]:
    """A failure of the reference is not the engine's, whose step is then measured unchecked."""
    try:
        yield
    except Exception as error:
        raise Skip(f"transformers cannot run this model: {type(error).__name__}: {error}") from None


class Reference:
    def __init__(self, config: Config, folder: Path, device: str) -> None:
        """Write the model's weights into the folder."""
        torch.manual_seed(0)
        self._device, self._rough = device, transformers_model(config, device)
        self._rough.eval().requires_grad_(False)
        self._rough.config._experts_implementation = "eager"
        # The weights are drawn here, since transformers' own differ in scale between its versions.
        block, deviation = block_of(config), language_part(config).get("initializer_range", 0.02)
        for weight in self._rough.parameters():
            if weight.ndim == 1:  # A norm starts with ones, which would hide a wrong index.
                weight.mul_(torch.empty_like(weight).uniform_(0.8, 1.2))
                continue
            weight.normal_(0, deviation)
            if block:
                weight.clamp_(-448 * _SCALE, 448 * _SCALE)
                weight.copy_(_to_fp8(weight, 4 * _SCALE).to(weight.dtype) * (4 * _SCALE))
        self._rough.save_pretrained(folder, max_shard_size=1 << 50)
        (folder / "generation_config.json").unlink(missing_ok=True)
        (folder / "config.json").write_text(json.dumps(config))
        self._exact = copy.deepcopy(self._rough).float()
        if block:
            self._quantise(folder / "model.safetensors", config["quantization_config"], block)

    def error_of(self, groups: Sequence[Sequence[tuple[Tokens, Tokens, list]]]) -> float:
        """Return the error of the worst group, or raise WrongOutput.

        A group has requests: each a prompt, the new tokens, and their log-probabilities. Its error
        is the median over positions, since a near tie between two experts throws single ones off.
        """
        served, rough = zip(*map(self._errors, groups), strict=True)
        error = torch.stack([group.median() for group in served]).max().item()
        limit = _ALLOWANCE * torch.cat(rough).median().item()
        if not error <= limit:
            raise WrongOutput(
                f"the logits of its first layers are {error:.1%} off those of transformers in "
                f"float32, where rounding accounts for {limit:.1%} at most"
            )
        return error

    def _errors(self, requests: Sequence[tuple[Tokens, Tokens, list]]) -> list["torch.Tensor"]:
        """Return each position's error in the engine, and in transformers at the same precision."""
        served, rough, exact = [], [], []
        for prompt, new, log_probabilities in requests:
            served.append(torch.tensor(log_probabilities, device=self._device))
            rough.append(self._logits(self._rough, prompt + new[:-1], len(new)))
            exact.append(self._logits(self._exact, prompt + new[:-1], len(new)))
        wanted = _centred(torch.cat(exact))
        distances = ((_centred(torch.cat(own)) - wanted).norm(dim=-1) for own in (served, rough))
        return [distance / wanted.norm(dim=-1) for distance in distances]

    def _logits(self, model: "torch.nn.Module", tokens: Tokens, last: int) -> "torch.Tensor":
        from torch.nn.attention import SDPBackend, sdpa_kernel

        backends = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with by_transformers(), sdpa_kernel(backends):  # cuDNN would compile for each length
            output = model(torch.tensor([tokens], device=self._device), use_cache=False)
        return output.logits[0, -last:].float()

    def _quantise(self, file: Path, quantisation: Config, block: list[int]) -> None:
        """Rewrite the checkpoint, and round the rough model's activations as an engine must."""
        from safetensors.torch import load_file, save_file

        spared = quantisation.get("modules_to_not_convert") or quantisation.get("ignored_layers")

        def is_quantised(module: str) -> bool:
            return bool(_PROJECTION.search(module)) and module not in (spared or ())

        weights = load_file(file, device=self._device)
        for name in [n for n in weights if is_quantised(n.removesuffix(".weight"))]:
            rows, columns = weights[name].shape
            blocks = -(-rows // block[0]), -(-columns // block[1])
            scales = _SCALE * 2.0 ** torch.randint(3, blocks, device=self._device)
            spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
            weights[name] = _to_fp8(weights[name], spread[:rows, :columns])
            weights[f"{name}_scale_inv"] = scales
        file.unlink()
        save_file(weights, file, metadata={"format": "pt"})
        for name, module in self._rough.named_modules():
            if is_quantised(name):
                module.register_forward_pre_hook(lambda _, inputs: _rounded(inputs[0]))


def _to_fp8(values: "torch.Tensor", scale: "torch.Tensor | float") -> "torch.Tensor":
    return (values.float() / scale).clamp(-448, 448).to(torch.float8_e4m3fn)


def _rounded(activations: "torch.Tensor") -> "torch.Tensor":
    scale = activations.abs().amax(-1, keepdim=True).float().clamp(min=1e-12) / 448
    return (_to_fp8(activations, scale).float() * scale).to(activations.dtype)


def _centred(logits: "torch.Tensor") -> "torch.Tensor":
    """Logits and log-probabilities differ by a constant for each position."""
    return logits - logits.mean(-1, keepdim=True)
