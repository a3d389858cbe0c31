"""ELF files and fat binaries: made up byte by byte, or built by nvcc."""

import shutil
import struct
import subprocess

import pytest

needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
ZSTD, LZ4 = 0x8000, 0x2000


def elf(sections):
    names = b"\0".join(name.encode() for name in ["", *sections]) + b"\0"
    body, entries = names, [struct.pack("<I20xQQ24x", 0, 64, len(names))]
    for name, content in sections.items():
        place = names.index(f"\0{name}\0".encode()) + 1
        entries.append(struct.pack("<I20xQQ24x", place, 64 + len(body), len(content)))
        body += content
    header = struct.pack("<6s34xQ10xHHH", b"\x7fELF\x02\x01", 64 + len(body), 64, len(entries), 0)
    return header + body + b"".join(entries)


def entry(code, ptx=None, arch=90, flags=0, unpacked=0):
    major, minor = ptx or (0, 0)
    sizes = (64, len(code), len(code) if flags else 0)
    fields = (1 if ptx else 2, *sizes, minor, major, arch, flags, unpacked)
    return struct.pack("<H2xIQI4xHHI8xQ8xQ", *fields) + code


def fat_binary(*entries):
    whole = b"".join(entries)
    return b"\x50\xed\x55\xba\x01\x00\x10\x00" + struct.pack("<Q", len(whole)) + whole


def library(*fat_binaries):
    return elf({".nv_fatbin": b"".join(fat_binaries)})


def built(folder, source, *options):
    """Return the bytes of a shared library with these kernels."""
    (folder / "k.cu").write_text(source)
    command = [
        "nvcc",
        "--shared",
        "-Xcompiler=-fPIC",
        "--cudart=none",
        *options,
        "k.cu",
        "-o",
        "k.so",
    ]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "k.so").read_bytes()
