"""Finding a model by the name of a preset, or reading it from a `config.json`."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kernreg.errors import KernregError, did_you_mean
from kernreg.model.architecture import QUANT_FILE, Model
from kernreg.model.presets import PRESETS, preset
from kernreg.system.documents import parse_edited, read_stored
from kernreg.system.files import read_text
from kernreg.text import clipped

# evaluation/model_defaults.py writes this file from transformers. Asking transformers at run time
# would need it installed, and hosts with different releases of it would get different shapes.
DEFAULTS = Path(__file__).with_name("model_defaults.json")


def read_model(name: str, tp: int, folder: Path = Path()) -> Model:
    """Read a preset, a config or a model's folder. A relative path starts at `folder`."""
    file = config_file(name, folder)
    try:
        if not file:
            return replace(preset(name.lower(), tp), name=name)
        defaults = read_stored(DEFAULTS)["model_types"]
        return Model.of(name, _config(name, file), tp, defaults, _stem(file))
    except ValueError as error:
        raise KernregError(
            f"The model {name} cannot be used: {error}. Fix its config or its number of GPUs."
        ) from None


def listed_models(table: Mapping[str, int], folder: Path) -> tuple[Model, ...]:
    """Read the table `[models]` of library.toml."""
    if any(tp < 1 for tp in table.values()):
        raise ValueError("each of [models] needs its number of GPUs, which is 1 or more.")
    return tuple(read_model(name, tp, folder) for name, tp in table.items())


def config_file(name: str, folder: Path) -> Path | None:
    """Return the path of the model's config, or None for a preset."""
    if name.lower() in PRESETS:
        return None
    path = folder / name
    return path / "config.json" if path.is_dir() else path


def _stem(file: Path) -> str:
    """Name a config.json after its folder. Links are not resolved, since a hub's lead to hashes."""
    folder = Path(os.path.abspath(file)).parent  # noqa: PTH100
    return (file.name == "config.json" and folder.name) or file.stem


def _config(name: str, path: Path) -> dict[str, object]:
    if not path.is_file():
        raise KernregError(
            f"{clipped(name)!r} is neither a config.json on this machine nor one of the presets "
            f"{', '.join(PRESETS)}. Nothing is downloaded.{did_you_mean(name, PRESETS)}"
        )
    config = parse_edited(read_text(path), path, json.loads)
    if not isinstance(config, dict):
        raise KernregError(f"{path} holds no JSON object. Name a model's config.json.")
    if path.name == "config.json" and (beside := path.with_name(QUANT_FILE)).is_file():
        config[QUANT_FILE] = parse_edited(read_text(beside), beside, json.loads)
    return config
