#!/bin/sh
# Usage: torch-python.sh ROCREADY cpu|rocm
# Prints the interpreter that rocready would choose, if its PyTorch will do. Otherwise it installs one into ./.venv.
set -eu
rocready=$1
flavour=$2

# Prints the chosen interpreter, unless the preflight finds fault with it.
suitable() {
    [ "$flavour" = rocm ] || set -- "$@" --cpu
    report=$("$rocready" run --dry-run --json "$@" -- true 2>/dev/null) || true
    ! printf '%s\n' "$report" | grep -Eq '"cause": "(no-python|no-pytorch|wrong-torch-build)"' &&
        printf '%s\n' "$report" | sed -n 's/^  "python": "\(.*\)",$/\1/p' | grep .
}

if suitable; then
    exit 0
elif [ -n "${ROCREADY_PYTHON:-}" ]; then
    echo "ROCREADY_PYTHON ($ROCREADY_PYTHON) has no PyTorch that runs on $flavour; unset it to have one installed." >&2
    exit 1
elif suitable --python .venv; then
    exit 0
fi

set -- install torch --venv .venv
[ "$flavour" = rocm ] || set -- "$@" --cpu
# An install whose GPUs then fail their checks is kept, and the caller's own run says more.
"$rocready" "$@" >&2 || true
suitable --python .venv
