"""A stand-in: put first on PYTHONPATH, it presents the real CPU PyTorch behind it as a ROCm build.

Tensors stay on the CPU and only carry the number of their "GPU"; RCCL becomes gloo. It proves nothing about
AMD hardware. It is steered by these variables:

    STANDIN_GPUS    how many GPUs the machine has, before HIP_VISIBLE_DEVICES
    STANDIN_NAME    what they are called; STANDIN_GFX is their target
    STANDIN_EAGER   if set, the import opens the driver, after which a fork has no GPUs
    STANDIN_RCCL    what "RCCL" writes to its debug log
    STANDIN_FAULT   KIND:GPU:OPERATION, such as wrong:1:conv2d. The kinds are wrong, nan, cpu, raise, crash, hang,
                    lack (no code for this GPU) and refuse (a ValueError)
"""

import importlib
import os
import runpy
import signal
import sys
import time
import types

_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != os.path.dirname(_here)]
del sys.modules["torch"]
torch = importlib.import_module("torch")

KIND, FAULTY_GPU, OPERATION = os.environ.get("STANDIN_FAULT", "::").split(":")
current = 0
importer = os.getpid()
driver = os.open("/dev/kfd", os.O_RDONLY) if "STANDIN_EAGER" in os.environ else None


def visible():
    if driver and os.getpid() != importer:
        return []
    listed = os.environ.get("HIP_VISIBLE_DEVICES")
    everything = [str(number) for number in range(int(os.environ.get("STANDIN_GPUS", "0")))]
    return everything if listed is None else [entry for entry in listed.split(",") if entry in everything]


def gpu_of(value):
    if isinstance(value, torch.device) and value.type == "cuda":
        return current if value.index is None else value.index
    return getattr(value, "standin_gpu", None) if isinstance(value, torch.Tensor) else None


def misbehave(result):
    if KIND == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if KIND == "hang":
        time.sleep(3600)
    if KIND == "raise":
        print("rocBLAS says why, on standard error", file=sys.stderr, flush=True)
        raise RuntimeError("a failure that no table knows")
    if KIND == "lack":
        raise RuntimeError("HIP error: invalid device function")
    if KIND == "refuse":
        raise ValueError("Float8_e4m3fn is only supported for ROCm 6.5 and above")
    if KIND == "cpu":
        result.standin_gpu = None
    else:
        result.data.view(-1)[5] += float("nan") if KIND == "nan" else 1


class Gpus(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        kwargs = {key: value for key, value in (kwargs or {}).items() if key != "pin_memory"}
        name = function.__name__
        flat = [item for arg in (*args, *kwargs.values()) for item in (arg if type(arg) is tuple else [arg])]
        gpu = next((number for number in map(gpu_of, flat) if number is not None), None)
        if gpu is None or name in ("device", "_parse_to"):
            return function(*args, **kwargs)
        if name == "__get__" and function.__self__.__name__ == "device":
            return torch.device("cuda", gpu)
        if name == "empty" and args[:1] == (2**50,):
            raise torch.OutOfMemoryError("HIP out of memory. Tried to allocate 1048576.00 GiB. GPU 0 has 192.00 GiB.")
        if name == "cpu":
            return args[0].clone()

        def on_cpu(value):
            return torch.device("cpu") if isinstance(value, torch.device) else value

        result = function(*map(on_cpu, args), **{key: on_cpu(value) for key, value in kwargs.items()})
        if name == "to" and result is args[0]:
            result = result.clone()
        for tensor in result if isinstance(result, tuple) else [result]:
            if isinstance(tensor, torch.Tensor):
                tensor.standin_gpu = gpu
        if (name.strip("_"), str(gpu)) == (OPERATION, FAULTY_GPU):
            if name == "all_reduce" and result is not None:
                result.wait()
            changed = args[0] if name == "all_reduce" else result
            misbehave(changed[0] if isinstance(changed, tuple) else changed)
        return result


def set_device(device):
    global current
    current = device if isinstance(device, int) else device.index


def init_process_group(backend, real=torch.distributed.init_process_group, **options):
    assert backend == ("nccl" if visible() else "gloo"), backend
    if "NCCL_DEBUG_FILE" in os.environ:
        with open(os.environ["NCCL_DEBUG_FILE"].replace("%p", str(os.getpid())), "w") as log:
            log.write(os.environ.get("STANDIN_RCCL", ""))
    real("gloo", **options)


def compile_nothing(function, **_options):
    torch.compiler.is_compiling = lambda: True
    return function


_version = runpy.run_path(os.path.join(_here, "version.py"))
torch.__version__, torch.version.hip = _version["__version__"], _version["hip"]
torch.distributed.init_process_group = init_process_group
torch.cuda.is_available = lambda: bool(visible())
torch.cuda.device_count = lambda: len(visible())
torch.compile = compile_nothing
torch.cuda.can_device_access_peer = lambda _device, _peer: True
torch.cuda.mem_get_info = lambda _device=None: (16 << 20, 192 << 30)
torch.cuda.set_device = set_device
torch.cuda.synchronize = lambda _device=None: None
torch.cuda.is_current_stream_capturing = lambda: False
if hasattr(torch, "accelerator"):  # behind it, a CUDA build would look for NVIDIA's driver
    torch.accelerator.current_accelerator = lambda *_args, **_options: None
torch.cuda.get_device_properties = lambda _device: types.SimpleNamespace(
    name=os.environ.get("STANDIN_NAME", "AMD Radeon Graphics"),
    total_memory=192 << 30,
    gcnArchName=os.environ.get("STANDIN_GFX", "gfx942:sramecc+:xnack-"),
)
Gpus().__enter__()
