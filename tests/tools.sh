#!/usr/bin/env bash
# Installs the programs without which some tests would skip. It never asks for a password.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH="$PATH:$PWD/.kernreg/tools/bin"

has() { command -v "$1" >/dev/null; }

install_chromium() {
    local sudo=()
    [ "$(id -u)" = 0 ] || sudo=(sudo --non-interactive)
    if has apt-get && "${sudo[@]}" apt-get update -qq 2>/dev/null; then
        "${sudo[@]}" apt-get install -qq --no-install-recommends chromium fonts-dejavu-core >/dev/null
    else
        # Playwright's own build takes no rights.
        make .venv-dev/installed
        PLAYWRIGHT_BROWSERS_PATH=.kernreg/tools .venv-dev/bin/playwright install --no-shell chromium
        mkdir -p .kernreg/tools/bin
        ln -sf "$PWD"/.kernreg/tools/chromium-*/chrome-linux*/chrome .kernreg/tools/bin/chromium
    fi
}

# Debian has no actionlint, and conda-forge does.
install_actionlint() {
    micromamba create --yes --quiet --prefix "$PWD/.kernreg/tools" --channel conda-forge \
        actionlint shellcheck
}

# The tests of `kernreg diff` build small kernels of their own.
install_nvcc() {
    micromamba create --yes --quiet --prefix "$PWD/.kernreg/cuda" --channel conda-forge \
        cuda-nvcc=13.0 cuda-cudart-dev=13.0
    # tvm-ffi looks for the runtime library where NVIDIA's own installer puts it.
    ln -sfn lib .kernreg/cuda/lib64
    mkdir -p .kernreg/tools/bin
    printf '#!/bin/sh\nexec "%s" "$@"\n' "$PWD/.kernreg/cuda/bin/nvcc" >.kernreg/tools/bin/nvcc
    chmod +x .kernreg/tools/bin/nvcc
}

has actionlint || ! has micromamba || install_actionlint
has nvcc || ! has micromamba || install_nvcc
[ -n "${CHROMIUM:-}" ] || has chromium || has google-chrome || install_chromium
