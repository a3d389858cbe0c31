"""The functions with which argparse reads and checks the values of options."""

import argparse
import re

from kernreg import limits

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_SMALLEST_PART = 100_000


def location(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it takes the address or the path of a repository")
    return text


def count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9]\d{0,3}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 9999")
    return int(text)


def seconds(text: str) -> float:
    if not (re.fullmatch(r"\d*\.?\d+", text) and 0 < float(text) < limits.LONGEST_TIMEOUT):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds, under a week")
    return float(text)


def size(text: str) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*([kmg]i?|)b?", text.strip().lower())
    amount = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if amount < _SMALLEST_PART:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size of 100kB or more, such as 60MB")
    return amount


def python(text: str) -> str:
    match = re.fullmatch(r"(3\.(\d\d))(\.\d+)?", text)
    if not match or int(match[2]) < 11:
        raise argparse.ArgumentTypeError(f"{text!r} is not a version from 3.11 on, such as 3.12")
    return match[1]


def glibc(text: str) -> int:
    match = re.fullmatch(r"2\.(\d\d)", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a glibc version, such as 2.35")
    return int(match[1])


def gpu(text: str) -> str:
    name = text.lower().replace("_", "")
    if not re.fullmatch(r"(sm\d{2,3}|gfx[0-9a-f]{3,4})?", name):
        raise argparse.ArgumentTypeError(f"{text!r} is not an architecture, such as sm90 or gfx942")
    return name


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()
