# The fixed part of a batch script. script.c sets the job_ variables before it, and calls job_main after it.
# What job_say writes goes to the batch job's own output, where journal.c reads it.
# shellcheck shell=bash disable=SC2154

job_print() {
    local job_text=$1 job_name job_part
    for job_name in "${job_secrets[@]}"; do
        while IFS= read -r job_part; do
            if ((${#job_part} >= 4)); then job_text=${job_text//"$job_part"/***}; fi
        done < <(printenv "$job_name")
    done
    [ -z "$job_text" ] || printf '%s\n' "$job_text" >&2
}

job_say() { job_print "rocready: ${1//$'\n'/ }"; }
job_fail() { job_say "$@" && exit 78; }

job_needs() {
    local job_path
    for job_path; do
        [ -e "$job_path" ] || ls "${job_path%/*}" &>/dev/null # which makes NFS forget that it was not there
        [ -e "$job_path" ] || job_fail "not shared: ${SLURMD_NODENAME:-$HOSTNAME} does not have $job_path"
    done
}

# The GPUs that the job's control group lets it open.
job_render_nodes() {
    local node
    for node in /dev/dri/renderD*; do
        if [ -c "$node" ] && { true <>"$node"; } 2>/dev/null; then echo "$node"; fi
    done
}

# Slurm gives one list to several variables, but HIP's counts within ROCR's: 1 and 1 leave no GPU.
job_unstack_gpus() {
    local -a listed open
    IFS=, read -ra listed <<<"${ROCR_VISIBLE_DEVICES-${CUDA_VISIBLE_DEVICES-${HIP_VISIBLE_DEVICES-$GPU_DEVICE_ORDINAL}}}"
    unset HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK
    ((job_gpus)) || export HIP_VISIBLE_DEVICES=-1 # a rehearsal keeps off the GPUs, which may be others'
    ((job_gpus && ${#listed[@]})) || return 0
    # Where only the job's own GPUs open, ROCm counts those from 0, whatever Slurm calls them.
    mapfile -t open < <(job_render_nodes)
    if ((${#open[@]} == ${#listed[@]})); then listed=("${!listed[@]}"); fi
    local IFS=,
    unset ROCR_VISIBLE_DEVICES
    if [ -z "$job_ray" ]; then
        export ROCR_VISIBLE_DEVICES="${listed[*]:0:job_gpus}"
    elif ((${#open[@]} > job_gpus)); then # Ray refuses ROCR's list, and is best off with none
        export HIP_VISIBLE_DEVICES="${listed[*]:0:job_gpus}"
    fi
}

job_pull_with_podman() (
    podman image exists "$1" && exit
    if ((${#job_login[@]})); then
        REGISTRY_AUTH_FILE=$(mktemp -dp /dev/shm)/auth.json && export REGISTRY_AUTH_FILE
        trap 'rm -rf "${REGISTRY_AUTH_FILE%/*}"' EXIT
        printenv "${job_login[1]}" | podman login --username="${job_login[0]}" --password-stdin "${1%%/*}" || exit
    fi
    podman pull --quiet "$1"
)

job_pull_with_apptainer() {
    "$job_engine" --quiet exec --cleanenv "${job_engine_options[@]}" "$1" true
}

job_pull() {
    local job_said
    for job_engine in "${job_engines[@]}" ''; do
        if command -v "$job_engine" >/dev/null; then break; fi
    done
    if ((${#job_login[@]})) && [[ $job_engine == [as]* ]]; then
        export "${job_engine^^}_DOCKER_USERNAME=${job_login[0]}" "${job_engine^^}_DOCKER_PASSWORD=${!job_login[1]}"
    fi
    case $job_engine in
    '') job_fail "no engine: $SLURMD_NODENAME has none of these on its PATH: ${job_engines[*]}" ;;
    podman) job_said=$(job_pull_with_podman "${job_image#docker://}" 2>&1) ;;
    *) job_said=$(job_pull_with_apptainer "$job_image" 2>&1) ;;
    esac || job_fail "no image: $job_engine on $SLURMD_NODENAME: $(tail -n 3 <<<"$job_said")"
}

# These two put the engine's words into job_words. Secrets go through its environment, where no other user sees them.
job_in_podman() {
    local job_node
    job_words=(podman run --rm --pull=never --entrypoint= --log-driver=none "${job_podman[@]}")
    job_words+=("${job_variables[@]/#/--env=}" "${job_secrets[@]/#/--env=}")
    if ((job_gpus)) && [ -e /dev/kfd ]; then
        job_words+=(--device=/dev/kfd)
        for job_node in $(job_render_nodes); do job_words+=(--device="$job_node"); done
        if ((EUID)); then job_words+=(--group-add=keep-groups); fi
    fi
    if [ -d /dev/infiniband ]; then job_words+=(--device=/dev/infiniband --ulimit=host); fi
    job_image=${job_image#docker://}
    ((job_rank)) || job_say "digest: $(podman image inspect --format '{{.Digest}}' "$job_image")"
}

# It shares all of /dev. --rocm would put the node's libraries over the image's, and a device under --bind will not open.
job_in_apptainer() {
    local job_name
    for job_name in "${job_secrets[@]}"; do job_variables+=("$job_name=${!job_name}"); done
    export "${job_engine^^}ENV_PYTHONNOUSERSITE=1" "${job_variables[@]/#/${job_engine^^}ENV_}"
    job_words=("$job_engine" --quiet exec --cleanenv --no-eval "${job_apptainer[@]}")
}

# The engines drop a carriage return from a variable, so the probe is given those that have one again.
job_keep_returns() {
    local job_entry job_entries=("${job_variables[@]}") job_fragile=()
    for job_entry in "${job_secrets[@]}"; do job_entries+=("$job_entry=${!job_entry}"); done
    for job_entry in "${job_entries[@]}"; do
        if [[ $job_entry == *$'\r'* ]]; then job_fragile+=("$job_entry"); fi
    done
    ((${#job_fragile[@]})) || return 0
    ROCREADY_VERBATIM=$(printf '%s\0' "${job_fragile[@]}" | base64 -w0) && export ROCREADY_VERBATIM
    job_secrets+=(ROCREADY_VERBATIM)
}

job_in_image() {
    local job_name job_quoted=${job_folder//\"/\"\"}
    job_pull
    ((job_rank)) || job_say "runtime: $("$job_engine" --version)"
    for job_name in {ROCR,HIP}_VISIBLE_DEVICES SLURM_JOB_ID SLURMD_NODENAME; do
        if [ -n "${!job_name}" ]; then job_variables=("$job_name=${!job_name}" "${job_variables[@]}"); fi
    done
    job_keep_returns
    if [ "$job_engine" = podman ]; then job_in_podman; else job_in_apptainer; fi
    job_words+=("--mount=type=bind,\"source=$job_quoted\",\"target=$job_quoted\"" "${job_engine_options[@]}" "$job_image")
}

# On the first of several nodes, before them all. No two steps start their search at the same port.
job_prepare() {
    local job_port=$((10000 + (SLURM_JOB_ID + 7919 * SLURM_STEP_ID) % 22003))
    while grep -qs "$(printf ':%04X ' "$job_port")" /proc/net/tcp /proc/net/tcp6; do job_port=$((job_port + 1)); done
    if [ -n "$job_image" ]; then job_pull; fi # Apptainer's nodes share a cache
    echo "$job_port"
}

job_on_node() {
    local job_rank=0 job_words=()
    while [ "${job_hosts[job_rank]-$SLURMD_NODENAME}" != "$SLURMD_NODENAME" ]; do job_rank=$((job_rank + 1)); done
    job_say "node: $job_rank $SLURMD_NODENAME $SLURM_JOB_ID.$SLURM_STEP_ID"
    job_needs "$job_folder/plan.json" "${job_shared[@]}"
    job_unstack_gpus
    if ((job_nodes > 1)); then job_variables+=("PET_NODE_RANK=$job_rank"); fi

    if [ -n "$job_image" ]; then
        job_in_image
    else
        # A command's `python` and `torchrun` must be those of the environment that is checked.
        if [[ $job_python == /* && $(command -v python3) != "${job_python%/*}/python3" ]]; then
            PATH=${job_python%/*}:$PATH
        fi
        job_words=("$(command -v "$job_python")") || job_fail "no python: $SLURMD_NODENAME has no $job_python"
        export "${job_variables[@]}"
    fi
    [ ! -s "$job_folder/stop" ] || exit 1
    if [ -e "$job_folder/node-$job_rank.log" ]; then exec >>"$job_folder/node-$job_rank.log" 2>&1; fi
    exec "${job_words[@]}" ${job_image:+"$job_python"} -B "$job_folder/probe" "$job_folder/plan.json" "${job_command[@]}"
}

# job_srun FUNCTION NODES OPTION...: calls one of these functions once on each node.
job_srun() {
    # shellcheck disable=SC2046 # the functions' names
    srun --nodes="$2" --ntasks="$2" --ntasks-per-node=1 --export=ALL --mpi=none --cpu-bind=none --input=none "${@:3}" \
        /bin/bash -c "$(declare -p "${!job_@}" && declare -f $(compgen -A function job_)); $1" </dev/null
}

job_place_nodes() {
    local job_host job_port job_others=" ${job_avoid[*]} "
    job_hosts=()
    for job_host in ${job_machine:-$(scontrol show hostnames)}; do
        if [[ $job_others != *" $job_host "* ]] && ((${#job_hosts[@]} < job_nodes)); then job_hosts+=("$job_host"); fi
    done
    job_step+=("--nodelist=$(IFS=, && echo "${job_hosts[*]}")")
    ((job_nodes > 1)) || return 0

    # A node's name in Slurm need not be one that resolves.
    [[ $(scontrol show node "${job_hosts[0]}") =~ NodeAddr=([^[:space:]]+) ]]
    job_variables+=("PET_MASTER_ADDR=${BASH_REMATCH[1]:-${job_hosts[0]}}")
    job_port=$(
        unset "${!SLURM_GPUS@}" SLURM_{CPUS,MEM}_PER_GPU SLURM_TRES_PER_TASK # one node lacks what --gpus asked of all
        job_srun job_prepare 1 --nodelist="${job_hosts[0]}" --overlap --gres=none
    ) || exit
    job_variables+=("PET_MASTER_PORT=${job_port##*$'\n'}")
}

job_end() {
    set +eux
    if [ -n "$job_line" ]; then job_print "$(<"/dev/fd/$job_fd")" && job_say "setup failed: $job_line"; fi
    job_say "ended: $1"
    if [ -n "$job_scratch" ]; then rm -rf "$job_scratch"; fi
    # So that Slurm's books say how it ended.
    if [ -z "$job_allocation" ] && [ -s "$job_folder/stop" ]; then scancel --quiet "$SLURM_JOB_ID"; fi
}

job_main() {
    ((SLURM_RESTART_COUNT == 0)) || [ -n "$job_allocation" ] || job_fail "requeued: only rocready starts a job again"
    job_say "began: job $SLURM_JOB_ID"
    job_line=
    # Here Slurm's commands find the job's own cluster, and on another its id is another job's.
    [ -n "$job_allocation" ] || unset SLURM_CLUSTERS
    exec {job_journal}>&2
    trap 'job_end $? 2>&"$job_journal"' EXIT
    trap 'job_line= && exit 143' TERM
    job_needs "$job_workdir" ${job_folder:+"$job_folder/stop"}
    [[ ! $job_folder || ! -s $job_folder/stop ]] || exit 1
    cd "$job_workdir" || exit
    if ((${#job_make[@]})); then mkdir -p -- "${job_make[@]}" || exit; fi
    if [ -z "$job_folder" ]; then job_scratch=$(mktemp -d "$PWD/.rocready-XXXXXX") || exit; fi
    job_folder=${job_folder:-$job_scratch}
    base64 -d | tar -xzm --no-same-owner -C "$job_folder" || exit

    # In this function, so that what a line declares lasts. What it prints waits in a file with no name, to be masked.
    job_file=$(mktemp) && exec {job_fd}>"$job_file" && rm "$job_file" || exit
    exec {job_trace}>/dev/null && BASH_XTRACEFD=$job_trace # `set -x` would spell a secret so that no mask fits
    for job_line in "${job_setup[@]}"; do eval "$job_line" || exit; done </dev/null >&"$job_fd" 2>&1
    set +eux && job_line=
    job_print "$(<"/dev/fd/$job_fd")"
    cd "$job_workdir" || exit

    # What a node then finds in these is Slurm's own choice, not the submitter's.
    unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
    # srun would take the shape of another's allocation, or where its output goes, for the step's.
    if [ -n "$job_allocation" ]; then
        unset "${!SLURM_GPUS@}" "${!SLURM_NTASKS_PER@}" "${!SLURM_CPUS_PER@}" "${!SLURM_CPU_BIND@}" SLURM_TRES_PER_TASK
    fi
    unset SLURM_LABELIO SLURM_STD{OUT,ERR}MODE SLURM_UNBUFFEREDIO SRUN_{OUTPUT,ERROR,CPUS_PER_TASK}
    unset SLURM_WORKING_DIR SLURM_REMOTE_CWD SLURM_DEBUG SLURM_SIGNAL

    if ((job_nodes > 1 || ${#job_avoid[@]})) || [ -n "$job_machine" ]; then job_place_nodes; fi
    # The probes tell each other of a failure.
    job_srun job_on_node "$job_nodes" "${job_step[@]}" --kill-on-bad-exit=0
    job_status=$?
    [[ $(trap -p EXIT) == *job_end* ]] || job_end "$job_status" # the setup has set a trap of its own
    return "$job_status"
}
