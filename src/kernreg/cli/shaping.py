"""Reading `--model`, `--tp` and `--param`, which choose the shapes to measure."""

import argparse
import ast
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from kernreg.config.library import Library
from kernreg.config.models import read_model
from kernreg.errors import KernregError
from kernreg.model.shaping import Shaping
from kernreg.privacy import conceal
from kernreg.system.documents import MISSHAPEN, excess_in
from kernreg.text import clipped

_BOOLEANS = {"true": True, "false": False}


def shaped(library: Library, args: argparse.Namespace) -> Library:
    return replace(library, shaping=shaping_of(args))


def shaping_of(args: argparse.Namespace) -> Shaping:
    if args.tp and args.model is None:
        raise KernregError("--tp splits a model over GPUs. Add --model, or drop --tp.")
    conceal(folders=[Path(args.model).parent] if args.model else [])
    model = None if args.model is None else read_model(args.model, args.tp or 1)
    params: dict[str, list[Any]] = {}
    for name, values in map(parameter, args.params):
        known = params.setdefault(name, [])
        known += (value for value in values if repr(value) not in map(repr, known))
    given = [("--model", args.model), ("--tp", args.tp), *(("--param", p) for p in args.params)]
    options = tuple(str(word) for pair in given if pair[1] for word in pair)
    return Shaping(model, params, options)


def parameter(text: str) -> tuple[str, list[Any]]:
    """Parse NAME=V1,V2. Each value is a Python literal, or else a string."""
    match = re.fullmatch(r"\s*(\w+)\s*=(.+)", text)
    values = [] if not match or excess_in(text) else _values(match[2])
    if not (match and values):
        raise KernregError(
            f"--param {clipped(text, 80)!r} cannot be read. Write it as tokens=1,256 or "
            "'extent=(64, 64)'."
        )
    return match[1], values


def _values(text: str) -> list[Any]:
    try:
        return list(ast.literal_eval(f"[{text}]"))
    except (SyntaxError, *MISSHAPEN):
        words = [word.strip() for word in text.split(",")]
        if not all(words) or re.search(r"""[][(){}'"]""", text):
            return []
    if len(words) == 1:
        return [_BOOLEANS.get(words[0].lower(), words[0])]
    return [value for word in words for value in _values(word)]
