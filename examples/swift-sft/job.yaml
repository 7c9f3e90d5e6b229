# Full fine-tuning of Qwen3.5-35B-A3B with Megatron: the first recipe of ms-swift's guide to AMD GPUs.
# It needs eight GPUs of 192 GiB or more, and downloads about 70 GB. It does not fit on 80 GiB, nor run on a CPU.
#
#   rocready run --dry-run      checks it, and shows the command and variables
#   rocready run --on docker    runs it in ms-swift's image
name: swift-sft
gpus: 8
# nodes: 2                          # global_batch_size must grow with them: 16 for two
# gpu_model: MI300X                 # lets memory be checked before there is a machine
# outputs: /srv/checkpoints/sft     # becomes output_dir; by default a new folder for each run
# mounts: {/cache: /srv/modelscope} # shared storage, for MODELSCOPE_CACHE below
stall_timeout: 30m

# rocready adds the variables that place each rank, and those for a mixture of experts and for GatedDeltaNet.
env:
  # MODELSCOPE_CACHE: /cache        # several nodes must share it
  HSA_NO_SCRATCH_RECLAIM: 1         # without this line, it is set only where RCCL may need it
  PYTORCH_CUDA_ALLOC_CONF: expandable_segments:True
  MAX_PIXELS: 1003520               # these three limit images and video, if the data has any
  VIDEO_MAX_PIXELS: 50176
  FPS_MAX_FRAMES: 12

swift:
  command: megatron sft
  args:                             # any option of ms-swift, passed as typed
    # The model. Names are ModelScope's, unless you add `use_hf: true`.
    model: Qwen/Qwen3.5-35B-A3B
    tuner_type: full
    finetune: true                  # start at step 0, with a new optimizer
    freeze_llm: false
    freeze_vit: false
    freeze_aligner: false

    # The data: a name on the hub, or a file beside this one.
    dataset: AI-ModelScope/LongAlpaca-12k
    split_dataset_ratio: 0.01       # held back for evaluation
    max_length: 16384
    add_non_thinking_prefix: true
    group_by_length: true           # needs padding_free off
    padding_free: false
    load_from_cache_file: true
    dataset_num_proc: 8
    dataloader_num_workers: 8

    # The layout. When memory is short, split experts and stages before tensors.
    expert_model_parallel_size: 8
    pipeline_model_parallel_size: 1
    tensor_model_parallel_size: 1
    sequence_parallel: true         # takes effect once tensors are split
    micro_batch_size: 1
    global_batch_size: 8            # a multiple of the micro batch times the data-parallel ranks

    # Memory for speed: recompute and offload only as much as you must.
    recompute_granularity: selective
    recompute_modules: [core_attn, mlp, moe]
    optimizer_cpu_offload: false
    attention_backend: flash
    cross_entropy_loss_fusion: true

    # The experts.
    moe_grouped_gemm: true
    moe_permute_fusion: true
    moe_shared_expert_overlap: true
    moe_aux_loss_coeff: 1e-6
    moe_expert_capacity_factor: 2   # an expert drops the tokens beyond twice its share
    gradient_accumulation_fusion: false   # with it, training sometimes hangs

    # The schedule. For a short trial, put `train_iters: 20` in place of the epochs.
    num_train_epochs: 1             # about 1,500 steps; the guide has 500 epochs
    lr: 1e-5
    min_lr: 1e-6
    lr_warmup_fraction: 0.05
    weight_decay: 0.1
    adam_beta2: 0.95

    # Logs and checkpoints. Each checkpoint takes about 70 GB.
    logging_steps: 1
    eval_steps: 500
    save_steps: 500
    save_total_limit: 10
    save_safetensors: true
    no_save_optim: true             # smaller, but a resumed run loses the optimizer's state
    no_save_rng: true
