#!/usr/bin/env bash
# Starts Ray on an allocation, measures every GPU in it, and exits as `submit` does.
#
#   sbatch --nodes 16 --gpus-per-node 8 fleetbench.sbatch [OPTION OF SUBMIT]...
#
# `fleetbench` and `ray` must be on PATH on every node, as in an active environment on a shared disk.
#SBATCH --job-name=fleetbench
#SBATCH --exclusive
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
set -euo pipefail
gpus=${SLURM_GPUS_PER_NODE:?give sbatch --gpus-per-node}

# Made for this job. It reaches the nodes in the environment, and never on a command line.
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_TMPDIR=/tmp/fb$SLURM_JOB_ID # short, for Ray's sockets
port=$((20000 + SLURM_JOB_ID % 10000)) # above the ports of Ray's workers
address=$(hostname):$port

# Slurm ends whatever is left when this script does. The head holds no GPU, so that its machine
# joins as any other does.
ray start --head --port "$port" --num-cpus 0 --num-gpus 0 --include-dashboard false \
    --labels fleetbench/node=head

# shellcheck disable=SC2016 # each node expands its own name
srun --kill-on-bad-exit=0 --wait=0 bash -c \
    'exec ray start --block --address "$0" --labels "fleetbench/node=$SLURMD_NODENAME"' "$address" &

python - "$address" $((SLURM_JOB_NUM_NODES + 1)) <<'PYTHON'
import sys, time, ray

ray.init(sys.argv[1])
deadline = time.monotonic() + 300
while sum(n["Alive"] for n in ray.nodes()) < int(sys.argv[2]) and time.monotonic() < deadline:
    time.sleep(2)
PYTHON

# A node that did not join, or lacks a GPU, becomes a finding. Naming the nodes keeps those of
# earlier allocations from counting as lost.
scontrol show hostnames "$SLURM_JOB_NODELIST" >"$RAY_TMPDIR/nodes"
sed -e '1i node,gpus' -e "s/\$/,${gpus##*:}/" "$RAY_TMPDIR/nodes" >"$RAY_TMPDIR/expect.csv"

fleetbench submit --address "$address" --node "@$RAY_TMPDIR/nodes" \
    --expect "$RAY_TMPDIR/expect.csv" --deadline 50m --tag "slurm-$SLURM_JOB_ID" "$@"
