# GRPO on Qwen3.5-35B-A3B with Megatron, LoRA and vLLM: the second recipe of ms-swift's guide to AMD GPUs.
# The guide runs it on eight GPUs of 192 GiB. It downloads about 70 GB, and does not run on a CPU.
#
#   rocready run --dry-run      checks it, and shows the command and variables
#   rocready run --on docker    runs it in ms-swift's image
name: swift-grpo
gpus: 8
# nodes: 2                          # more than two need a larger global_batch_size
# gpu_model: MI300X                 # lets memory be checked before there is a machine
# outputs: /srv/checkpoints/grpo    # becomes output_dir; by default a new folder for each run
# mounts: {/cache: /srv/modelscope} # shared storage, for MODELSCOPE_CACHE below
stall_timeout: 1h                   # little is printed while vLLM generates

# rocready adds the variables that place each rank, and those for a mixture of experts and for GatedDeltaNet.
env:
  # MODELSCOPE_CACHE: /cache        # several nodes must share it
  HSA_NO_SCRATCH_RECLAIM: 1         # without this line, it is set only where RCCL may need it
  PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True

swift:
  command: megatron rlhf
  args:                             # any option of ms-swift, passed as typed
    rlhf_type: grpo

    # The model. Names are ModelScope's, unless you add `use_hf: true`.
    model: Qwen/Qwen3.5-35B-A3B
    tuner_type: lora
    target_modules: all-linear
    bf16: true
    finetune: true                  # start at step 0, with a new optimizer

    # The problems, and how answers are scored.
    dataset: open-r1/DAPO-Math-17k-Processed
    system: 'Work through the maths problem one step at a time, and end with the answer inside \boxed{}.'
    enable_thinking: false
    reward_funcs: accuracy          # needs the package math_verify
    max_length: 1000                # of a prompt
    max_completion_length: 8192
    overlong_filter: true           # answers that were cut short do not count
    padding_free: false
    dataset_num_proc: 8
    dataloader_num_workers: 8

    # The layout. When memory is short, split experts and stages before tensors.
    expert_model_parallel_size: 8
    pipeline_model_parallel_size: 1
    tensor_model_parallel_size: 1
    context_parallel_size: 1
    sequence_parallel: true         # takes effect once tensors are split
    recompute_granularity: none
    attention_backend: flash

    # Each round generates 64 x 2 answers: 8 for each of 16 prompts, which the data-parallel ranks share evenly.
    global_batch_size: 64
    steps_per_generation: 2
    num_generations: 8
    micro_batch_size: 1

    # vLLM, 0.11 or later, takes turns with training on the same GPUs.
    use_vllm: true
    vllm_mode: colocate
    vllm_tensor_parallel_size: 2
    vllm_gpu_memory_utilization: 0.5
    vllm_max_model_len: 9192        # a prompt and its answer
    temperature: 1.0
    sleep_level: 1                  # it frees its memory between turns; before ROCm 7.0 that leaks
    offload_model: true             # and training frees its own
    offload_optimizer: true
    offload_bridge: false

    # The experts.
    moe_permute_fusion: true
    moe_expert_capacity_factor: 2   # an expert drops the tokens beyond twice its share
    gradient_accumulation_fusion: false   # with it, training sometimes hangs

    # The objective and the schedule. For a short trial, put `train_iters: 4` in place of the epochs.
    loss_type: grpo
    beta: 0.00                      # no penalty for straying from the first model
    epsilon: 0.2
    epsilon_high: 0.28
    dynamic_sample: false
    lr: 5e-5
    num_train_epochs: 1

    # Logs and checkpoints. Each merged checkpoint takes about 70 GB, and all are kept without a save_total_limit.
    logging_steps: 1
    log_completions: true
    report_to: tensorboard
    save_steps: 20
    save_safetensors: true
    merge_lora: true
    no_save_optim: true             # smaller, but a resumed run loses the optimizer's state
    no_save_rng: true
