"""What may or may not work on a GPU and its PyTorch, each against an answer in double precision from the CPU."""

from __future__ import annotations

import functools
import math
import os
import re
import warnings
from typing import Any, Callable

import torch
from torch.nn import functional

from . import Json
from .steps import MissingError, Rank, WrongError, expect, sample

Step = Callable[[Rank, Json], Json]
CPU = torch.device("cpu")
# How PyTorch says that it lacks something, as against failing at it.
REFUSALS = (RuntimeError, TypeError, ValueError)
ABSENCE = re.compile(
    r"not.{0,11}(supported|implemented)|only supported|unsupported|no available kernel|no viable backend"
    r"|working triton|triton.{0,20}(installed|too old)|(find|no working) c(\+\+)? compiler",
    re.IGNORECASE,
)
BLOCK_BYTES = 256 << 20
ALTERNATE_BITS = 0x5555555555555555


def _may_be_absent(step_function: Step) -> Step:
    def attempt(rank: Rank, step: Json) -> Json:
        with warnings.catch_warnings(record=True) as reasons:
            warnings.simplefilter("always", UserWarning)
            try:
                return step_function(rank, step)
            except REFUSALS as error:
                if not isinstance(error, NotImplementedError) and not ABSENCE.search(str(error)):
                    raise
                said = [str(error).strip().partition("\n")[0], *(str(reason.message) for reason in reasons)]
        # Attention also explains why it passed over each backend that was not asked for.
        said = [text.partition(" (Triggered")[0] for text in said if not re.search("runtime disabled|because:", text)]
        raise MissingError(" ".join(dict.fromkeys(said)))

    return attempt


def _with_gradients(
    function: Callable[..., torch.Tensor], inputs: list[torch.Tensor], device: torch.device, dtype: torch.dtype
) -> list[torch.Tensor]:
    inputs = [tensor.to(device, dtype).requires_grad_() for tensor in inputs]
    output = function(*inputs)
    slope = sample(tuple(output.shape), len(inputs)).to(device, dtype)
    # Given the slope as an argument, grad() would first import sympy.
    return [output, *torch.autograd.grad((output * slope).sum(), inputs)]


def _compare(rank: Rank, step: Json, results: list[torch.Tensor], references: list[torch.Tensor]) -> Json:
    names = ["the output"] + [f"the gradient of input {number}" for number in range(1, len(results))]
    return {"error": max(expect(rank, *compared, step["tolerance"]) for compared in zip(names, results, references))}


def _factors() -> list[torch.Tensor]:
    """Exact in every precision, so that the only error is in the sums and in rounding them."""
    return [sample((128, 256), 0), sample((192, 256), 1) / 8]


def precision(dtype: torch.dtype, rank: Rank, step: Json) -> Json:
    results = _with_gradients(functional.linear, _factors(), rank.device, dtype)
    return _compare(rank, step, results, _with_gradients(functional.linear, _factors(), CPU, torch.float64))


def fp8_name(rank: Rank) -> str:
    gfx = torch.cuda.get_device_properties(rank.gpu).gcnArchName if rank.device.type == "cuda" else ""
    name = "float8_e4m3fnuz" if gfx.startswith("gfx94") else "float8_e4m3fn"  # MI300 has a format of its own
    if not hasattr(torch, name) or not hasattr(torch, "_scaled_mm"):
        raise MissingError(f"this PyTorch has no {name}")
    return name


def fp8(rank: Rank, step: Json) -> Json:
    name = fp8_name(rank)
    left, right = (factor.to(getattr(torch, name)).to(rank.device) for factor in _factors())
    one = torch.ones((), device=rank.device)
    answer: Any = torch._scaled_mm(left, right.t(), scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
    product = answer[0] if isinstance(answer, tuple) else answer  # older releases also return its largest value
    reference = functional.linear(*(factor.double() for factor in _factors()))
    return {"detail": name, **_compare(rank, step, [product], [reference])}


def _plain_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    scores = query @ key.transpose(-2, -1) / math.sqrt(query.shape[-1])
    return (scores + torch.full_like(scores, -math.inf).triu(1)).softmax(-1) @ value


def attention(backend: str, rank: Rank, step: Json) -> Json:
    try:
        from torch.nn.attention import SDPBackend, sdpa_kernel
    except ImportError:
        raise MissingError("choosing a backend needs PyTorch 2.3") from None
    inputs = [sample((2, 4, 128, 64), seed) for seed in range(4, 7)]
    causal = functools.partial(functional.scaled_dot_product_attention, is_causal=True)
    with sdpa_kernel(getattr(SDPBackend, backend)):
        results = _with_gradients(causal, inputs, rank.device, torch.float16)
    return _compare(rank, step, results, _with_gradients(_plain_attention, inputs, CPU, torch.float64))


def compiled(rank: Rank, step: Json) -> Json:
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # or each rank starts a pool for its one kernel
    if not hasattr(getattr(torch, "compiler", None), "is_compiling"):
        raise MissingError("telling compiled code from the rest needs PyTorch 2.3")

    def fused(values: torch.Tensor) -> tuple[torch.Tensor, bool]:
        return (values.sin() * values).softmax(-1), torch.compiler.is_compiling()

    values = sample((64, 256), 0)
    result, was_compiled = torch.compile(fused, fullgraph=True)(values.to(rank.device))
    if not was_compiled:
        raise MissingError("torch.compile ran the function uncompiled; a variable may have turned it off")
    return _compare(rank, step, [result], [fused(values.double())[0]])


def _testable_bytes(rank: Rank, step: Json) -> int:
    if rank.device.type == "cpu":
        return int(step["shared_bytes"])
    shares_host_memory = getattr(torch.cuda.get_device_properties(rank.gpu), "is_integrated", False)
    most = step["shared_bytes" if shares_host_memory else "bytes"]
    return int(min(most, torch.cuda.mem_get_info(rank.gpu)[0] * step["share"]))


def memory(rank: Rank, step: Json) -> Json:
    """All is written before any is read, so two addresses that reach one cell show, as well as a stuck bit."""
    total = _testable_bytes(rank, step)
    words = max(min(total // 8, BLOCK_BYTES) // 8, 1)
    blocks = [torch.empty(words, dtype=torch.int64, device=rank.device) for _ in range(total // (8 * words))]

    def pattern(number: int, mask: int) -> torch.Tensor:
        return torch.arange(number * words, (number + 1) * words, device=rank.device).bitwise_xor_(mask)

    for mask in (ALTERNATE_BITS, ~ALTERNATE_BITS):
        for number, block in enumerate(blocks):
            block.copy_(pattern(number, mask))
        for number, block in enumerate(blocks):
            if (wrong := block != pattern(number, mask)).any():
                at = int(wrong.byte().argmax())
                got, written = (word % (1 << 64) for word in (int(block[at]), (number * words + at) ^ mask))
                raise WrongError(f"word {number * words + at} holds {got:#x} where {written:#x} was written")
    tested = 8 * words * len(blocks)
    blocks.clear()
    torch.cuda.empty_cache()
    return {"error": 0.0, "detail": f"{tested >> 20} MiB tested"}


STEPS: dict[str, Step] = {
    "fp32": functools.partial(precision, torch.float32),
    "fp16": _may_be_absent(functools.partial(precision, torch.float16)),
    "bf16": _may_be_absent(functools.partial(precision, torch.bfloat16)),
    "fp8": _may_be_absent(fp8),
    "math-attention": _may_be_absent(functools.partial(attention, "MATH")),
    "efficient-attention": _may_be_absent(functools.partial(attention, "EFFICIENT_ATTENTION")),
    "flash-attention": _may_be_absent(functools.partial(attention, "FLASH_ATTENTION")),
    "compile": _may_be_absent(compiled),
    "memory": memory,
}
