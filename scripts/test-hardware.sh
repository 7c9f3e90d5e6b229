#!/bin/sh
# Usage: test-hardware.sh ROCREADY REPORT.tar.gz
# Takes this machine's AMD GPUs through the list in docs/hardware.md, and packs all that was printed into one file.
# It goes on after a failure, since that is what is most worth sending back.
set -eu
scripts=$(cd "$(dirname "$0")" && pwd)
rocready=$(realpath "$1")
report=$(realpath "$2")

# Usage: doctor_finds 'CAUSE|...'
doctor_finds() {
    NO_COLOR=1 "$rocready" doctor 2>&1 | grep -Eq "^error: .*\[($1)\]$"
}

# A card that PCI shows counts, even if its driver is broken.
if doctor_finds no-amd-gpu; then
    echo "Skipped: this machine has no AMD GPU."
    exit 0
fi

scratch=$(mktemp -d)
results=$scratch/rocready-hardware
mkdir "$results"
trap 'rm -rf "$scratch"' EXIT
interrupted=
trap 'interrupted=yes' INT TERM HUP
export NO_COLOR=1 ROCREADY_HOME="$scratch/home"
failed=

note() {
    printf '%-10s %s\n' "$1" "$2" | tee -a "$results/summary.txt"
}

# Usage: attempt NAME SECONDS COMMAND...
attempt() {
    name=$1 limit=$2 began=$(date +%s) status=0
    shift 2
    [ -z "$interrupted" ] || return 1
    echo "\$ $*" >"$results/$name.txt"
    timeout --foreground --kill-after 30 "$limit" "$@" </dev/null >>"$results/$name.txt" 2>&1 || status=$?
    outcome="exit $status"
    [ $status != 124 ] || outcome="not done in time"
    outcome="$outcome, $(($(date +%s) - began)) s"
    return $status
}

conclude() {
    [ -z "$interrupted" ] || return 0
    if [ "$1" = 0 ]; then
        note "$name" "ok ($outcome)"
    else
        note "$name" "FAILED ($outcome)"
        failed="$failed $name"
        awk '/^error: /{shown = 1; print; next} !/^  /{shown = 0} shown' "$results/$name.txt"
    fi
}

step() {
    if attempt "$@"; then conclude 0; else conclude 1; fi
}

"$rocready" --version | tee "$results/summary.txt"
git -C "$scripts" rev-parse HEAD >>"$results/summary.txt" 2>/dev/null || true

# PyTorch is a download of gigabytes, which is no use to one who cannot reach the GPUs yet.
python=
if doctor_finds 'driver-not-loaded|dkms-build-failed|gpu-firmware|pci-bar-space|device-not-passed|device-permission'; then
    note install "skipped, as are the runs: mend what doctor finds, and start again"
else
    "$scripts/torch-python.sh" "$rocready" rocm </dev/null 2>&1 >"$scratch/python" | tee "$results/install.txt" || true
    python=$(cat "$scratch/python")
    if [ -n "$python" ]; then
        export ROCREADY_PYTHON="$python"
    else
        note install "FAILED: there is no PyTorch for these GPUs"
        failed=" install"
    fi
fi

cd "$scratch"
step snapshot 30 "$rocready" snapshot "$results/snapshot.tar.gz"
step gpus 30 "$rocready" gpus --csv
step topo 30 "$rocready" topo
# AMD's own reading of the same sensors, to hold ours against.
if smi=$(PATH=$PATH:/opt/rocm/bin command -v rocm-smi); then
    attempt rocm-smi 30 "$smi" --showproductname --showbus --showtemp --showpower --showuse --showmeminfo vram || true
fi
step doctor 30 "$rocready" doctor

if [ -n "$python" ]; then
    # The limits are for hangs. On a new machine, libraries come from a cold disk and kernels are compiled at first use.
    step inspect 300 "$rocready" inspect
    step verify 900 "$rocready" verify --level node
    step bench 900 "$rocready" bench
    step train 900 "$rocready" run "$scripts/../examples/mnist/job.yaml" -- --max-steps "${TRAINING_STEPS:-300}"

    # A real failure, which must be given its right cause. The request is refused at once, and fills nothing.
    attempt failure 300 "$rocready" run --gpus 1 -- "$python" -c \
        'import torch; torch.empty(2**50, dtype=torch.uint8, device=torch.device("cuda", 0))' || true
    if "$rocready" status --json 2>/dev/null | grep -q '"cause": "out-of-memory"'; then conclude 0; else conclude 1; fi
    "$rocready" records --export "$results/records.json" >/dev/null || true
fi

[ -z "$interrupted" ] || note stopped "before the end"
tar -czf "$report" --owner=0 --group=0 -C "$scratch" rocready-hardware
if [ -n "$failed$interrupted" ]; then echo "Not all went well:${failed:- it was stopped}."; else echo "All went well."; fi
echo "Either way, please send back $report"
echo "It names this machine and paths on it; \`tar -xzf\` unpacks it for you to read first."
[ -z "$failed$interrupted" ]
