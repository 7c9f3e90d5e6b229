"""Says what the real ms-swift and megatron-core make of recipes: one JSON object a line in, the error or null out.

It runs in their environment. torch's fake process group stands for the other ranks. Only what needs Transformer
Engine or a downloaded model is replaced, and the few lines that hand ms-swift's arguments to Megatron.
"""

import contextlib
import dataclasses
import importlib
import json
import logging
import sys
import types
import warnings
from pathlib import Path
from unittest import mock

import swift.arguments
import torch
from megatron.core import parallel_state
from megatron.core.pipeline_parallel import schedules
from megatron.core.process_groups_config import ProcessGroupCollection
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.moe.moe_layer import BaseMoELayer, MoELayer
from megatron.core.transformer.transformer_block import get_num_layers_to_build
from swift.rlhf_trainers.args_mixin import RolloutTrainerArgumentsMixin
from torch.testing._internal.distributed.fake_pg import FakeStore


class AcceptedError(Exception):
    """Raised by the first thing that a function touches after its checks."""


class Wall:
    def __init__(self, **known):
        self.__dict__.update(known)

    def __getattr__(self, name):
        raise AcceptedError(name)


class Experts(BaseMoELayer):
    def forward(self, hidden_states):
        raise NotImplementedError


def initialize(args):
    args.world_size = torch.distributed.get_world_size()
    parallel_state.initialize_model_parallel(
        args.tensor_model_parallel_size,
        args.pipeline_model_parallel_size,
        args.virtual_pipeline_model_parallel_size,
        context_parallel_size=args.context_parallel_size,
        expert_model_parallel_size=args.expert_model_parallel_size,
        expert_tensor_parallel_size=args.expert_tensor_parallel_size,
        create_gloo_process_groups=False,
    )


def load_arguments():
    package = types.ModuleType("swift.megatron")
    package.__path__ = [str(Path(swift.arguments.__path__[0]).with_name("megatron"))]
    sys.modules["swift.megatron"] = package
    for name in ("swift.megatron.model", "swift.megatron.utils", "mcore_bridge", "mcore_bridge.model"):
        sys.modules[name] = mock.MagicMock()
    megatron_args = importlib.import_module("swift.megatron.arguments.megatron_args")

    model = types.SimpleNamespace(model_type="any", model_dir="", is_multimodal=False, mcore_model_type="any")
    megatron_args.get_model_info_meta = lambda *_, **__: (model, model)
    megatron_args.require_version = lambda *_: None
    megatron_args.initialize_megatron = initialize
    megatron_args.MegatronArguments._check_bridge_backend = lambda _: None
    megatron_args.MegatronArguments.truncation_strategy = None
    return megatron_args.MegatronArguments


Arguments = load_arguments()
SHARED = {field.name for field in dataclasses.fields(TransformerConfig)} & {
    f.name for f in dataclasses.fields(Arguments)
}


def configure(args, model):
    given = {name: getattr(args, name) for name in SHARED if getattr(args, name) is not None}
    if "num_experts" in model:
        given.update(
            num_moe_experts=model["num_experts"],
            moe_ffn_hidden_size=model["moe_intermediate_size"],
            moe_shared_expert_intermediate_size=model.get("shared_expert_intermediate_size"),
        )
    else:
        given.update(expert_model_parallel_size=1, expert_tensor_parallel_size=1)
    if "linear_num_key_heads" in model:
        given.update(
            experimental_attention_variant="gated_delta_net",
            linear_attention_freq=4,
            linear_conv_kernel_dim=4,
            linear_key_head_dim=128,
            linear_value_head_dim=128,
            linear_num_key_heads=model["linear_num_key_heads"],
            linear_num_value_heads=model["linear_num_value_heads"],
        )
    given.update(bias_activation_fusion=False, add_bias_linear=False, pipeline_dtype=torch.bfloat16)
    return TransformerConfig(
        num_layers=model["num_hidden_layers"],
        hidden_size=model["hidden_size"],
        num_attention_heads=model["num_attention_heads"],
        num_query_groups=model["num_key_value_heads"],
        num_layers_in_first_pipeline_stage=args.decoder_first_pipeline_num_layers,
        num_layers_in_last_pipeline_stage=args.decoder_last_pipeline_num_layers,
        **given,
    )


def start_interleaving(args, config):
    chunks = range(config.virtual_pipeline_model_parallel_size)
    with (
        mock.patch.object(schedules, "get_model_config", return_value=config),
        mock.patch.object(schedules, "get_model_type", side_effect=AcceptedError),
        mock.patch.object(torch, "zeros"),  # on a GPU
    ):
        schedules.forward_backward_pipelining_with_interleaving(
            forward_step_func=None,
            data_iterator=[None for _ in chunks],
            model=[torch.nn.Module() for _ in chunks],
            num_microbatches=args.num_microbatches,
            seq_length=64,
            micro_batch_size=args.micro_batch_size,
        )


def start_megatron(model, options):
    args = Arguments(torch_dtype=torch.bfloat16, gradient_accumulation_fusion=False, **options)
    config = configure(args, model)
    parts = config.virtual_pipeline_model_parallel_size
    for stage in range(config.pipeline_model_parallel_size):
        get_num_layers_to_build(config, 0 if parts else None, stage)
    if config.num_moe_experts:
        layer = Experts(config, pg_collection=ProcessGroupCollection.use_mpu_process_groups())
        with contextlib.suppress(AcceptedError):
            MoELayer.forward(Wall(training=True, attn_tp_group=layer.attn_tp_group, config=config), None)
    if parts:
        start_interleaving(args, config)


def start_swift(world, options):
    defaults = {
        "per_device_train_batch_size": 1,
        "per_device_eval_batch_size": 1,
        "gradient_accumulation_steps": 1,
        "num_generations": 8,
        "generation_batch_size": None,
        "steps_per_generation": None,
        "eval_strategy": "steps" if options.get("split_dataset_ratio") else "no",
    }
    args = types.SimpleNamespace(world_size=world, **defaults | options)
    RolloutTrainerArgumentsMixin._init_generation_batch_params(args)


def judge(case):
    torch.distributed.init_process_group("fake", rank=0, world_size=case["world"], store=FakeStore())
    sys.excepthook = sys.__excepthook__  # each group would add its own prefix
    try:
        if case["command"].startswith("megatron"):
            start_megatron(case["model"], case["options"])
        else:
            start_swift(case["world"], case["options"])
    except AcceptedError:
        pass
    except (AssertionError, RuntimeError, ValueError, ZeroDivisionError) as error:
        where = error.__traceback__
        while where.tb_next:
            where = where.tb_next
        return f"{Path(where.tb_frame.f_code.co_filename).name}: {error}"
    finally:
        parallel_state.destroy_model_parallel()
        torch.distributed.destroy_process_group()
    return None


warnings.simplefilter("ignore")
logging.disable(logging.WARNING)
for line in sys.stdin:
    print("answer", json.dumps(judge(json.loads(line))))
