#!/bin/sh
# Usage: fetch-swift.sh FOLDER PYTHON
# Puts ms-swift and megatron-core into FOLDER/swift, an environment that borrows the PyTorch of PYTHON (an interpreter
# or its folder), and a small model into FOLDER/swift/model. Of ms-swift's dependencies it has only those that training
# on a CPU imports, so `--report_to` must be `none`.
set -eu
version=4.6.0
megatron=0.16.1
model=HuggingFaceTB/SmolLM2-135M-Instruct
venv=$1/swift-$version
python=$2
[ ! -d "$python" ] || python=$python/bin/python

pip() {
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

mkdir -p "$1"
exec 9>"$1/swift.lock"
flock 9
torch=$("$python" -c 'import importlib.util; print(importlib.util.find_spec("torch").origin)')
if [ "$(cat "$venv/ready" 2>/dev/null)" != "$torch" ]; then
    "$python" -m venv --clear "$venv"
    packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    echo "${torch%/torch/*}" >"$packages/borrowed-torch.pth"
    pip --constraint "$(dirname "$0")/swift-pins.txt" \
        accelerate addict aiohttp binpacking dacite datasets einops json-repair modelscope peft pillow transformers trl
    pip --no-deps "ms-swift==$version"
    # It has wheels for few versions of Python, but only its data loader is compiled.
    pip --no-deps --only-binary :all: --python-version 3.11 --target "$packages" "megatron-core==$megatron" \
        --platform "manylinux_2_28_$(uname -m)"
    "$venv/bin/hf" download --quiet "$model" --local-dir "$venv/model" \
        config.json generation_config.json model.safetensors tokenizer.json tokenizer_config.json >/dev/null
    # This compiles the modules that are used, a fraction of all, and shows that none is missing.
    PYTHONDONTWRITEBYTECODE='' "$venv/bin/python" -W ignore \
        -c 'import swift.pipelines.train.sft, swift.trainers.seq2seq_trainer, megatron.core'
    echo "$torch" >"$venv/ready"
fi
ln -sfn "swift-$version" "$1/swift"
