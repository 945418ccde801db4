#!/usr/bin/env bash
# Starts Ray on an allocation, measures every GPU in it, and exits as `submit` does.
#
#   sbatch --nodes 16 --gpus-per-node 8 fleetbench.sbatch [OPTION OF SUBMIT]...
#
# `fleetbench` and `ray` must be on PATH on every node, as in an active environment on a shared disk,
# or else in /opt/fleetbench/bin.
#SBATCH --job-name=fleetbench
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
#SBATCH --no-kill
set -Eeuo pipefail
trap 'echo "fleetbench: Ray could not be set up; see above" >&2; exit 3' ERR
if [[ ! ${SLURM_GPUS_PER_NODE:-} ]]; then
    echo "fleetbench: give sbatch --gpus-per-node" >&2
    exit 2
fi

# After `sbatch --export=NONE` there is no PATH of the user's, and srun would pass nothing on.
export PATH SLURM_EXPORT_ENV=ALL
command -v fleetbench >/dev/null || PATH=/opt/fleetbench/bin:$PATH
command -v srun >/dev/null || PATH=$PATH:/opt/slurm/bin
export CUDA_DEVICE_ORDER=PCI_BUS_ID # as Slurm counts GPUs in a job's mask

# Made for this job. It reaches the nodes in the environment, and never on a command line.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_TMPDIR=${RAY_TMPDIR:-/tmp}/fb$SLURM_JOB_ID # short, and on each node's own disk
port=$((20000 + SLURM_JOB_ID % 10000)) # above the ports of Ray's workers
address=$(hostname):$port

# Slurm sets ROCr's mask and CUDA's, and on AMD nodes Ray refuses to start without HIP's. That
# one picks from what ROCr's leaves, so it counts from 0.
start_ray() {
    if [[ ${ROCR_VISIBLE_DEVICES:-} && ! ${HIP_VISIBLE_DEVICES:-} ]]; then
        local commas=${ROCR_VISIBLE_DEVICES//[^,]/}
        HIP_VISIBLE_DEVICES=$(seq --separator=, 0 ${#commas})
        export HIP_VISIBLE_DEVICES
    fi
    exec ray start --block "$@"
}
export -f start_ray

# Slurm may track processes in a way that misses Ray's, so this ends them itself.
clean_up() {
    trap - ERR
    set +e
    jobs -p | xargs --no-run-if-empty kill
    wait
    timeout 60 srun --overlap --no-kill --quiet rm -rf "$RAY_TMPDIR"
    rm -rf "$RAY_TMPDIR"
}
trap clean_up EXIT

# The head holds no GPU, so that its machine joins as any other does.
start_ray --head --port "$port" --num-cpus 0 --num-gpus 0 --include-dashboard false \
    --labels fleetbench/node=head &
head=$!
until [[ -s $RAY_TMPDIR/ray/ray_current_cluster ]]; do
    kill -0 "$head"
    sleep 1
done

# shellcheck disable=SC2016 # each node expands its own name
srun --no-kill --kill-on-bad-exit=0 --wait=0 bash -c \
    'start_ray --address "$0" --labels "fleetbench/node=$SLURMD_NODENAME"' "$address" &

python - "$address" $((SLURM_JOB_NUM_NODES + 1)) "$!" <<'PYTHON'
import os, sys, time, ray

address, wanted, srun = sys.argv[1:]
ray.init(address)
deadline = time.monotonic() + 300
while (joined := sum(node["Alive"] for node in ray.nodes())) < int(wanted):
    if time.monotonic() > deadline or not os.path.exists(f"/proc/{srun}"):
        sys.exit(None if joined > 1 else "No node joined.")
    time.sleep(1)
PYTHON

# A node that did not join, or lacks a GPU, becomes a finding. Naming the nodes keeps those of
# earlier allocations from counting as lost.
scontrol show hostnames "$SLURM_JOB_NODELIST" |
    sed -e '1i node,gpus' -e "s/\$/,${SLURM_GPUS_PER_NODE##*:}/" >"$RAY_TMPDIR/expect.csv"

trap - ERR
fleetbench submit --address "$address" --node "$SLURM_JOB_NODELIST" \
    --expect "$RAY_TMPDIR/expect.csv" --deadline 50m --tag "slurm-$SLURM_JOB_ID" "$@"
