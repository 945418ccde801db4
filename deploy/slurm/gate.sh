#!/bin/bash
# A Slurm prolog and epilog, which test a job's GPUs before and after it. In slurm.conf:
#
#   Prolog=/etc/slurm/fleetbench-gate.sh
#   Epilog=/etc/slurm/fleetbench-gate.sh
#   PrologFlags=Alloc                          # srun would give up on a prolog after 20 s
#   BatchStartTimeout=90                       # the gate may take 60 s
#   SchedulerParameters=nohold_on_prolog_fail  # queue the job again, and do not hold it
#   HealthCheckProgram=/etc/slurm/fleetbench-gate.sh
#   HealthCheckInterval=300
#
# If a GPU fails, the node is drained. With no job, as a health check or by hand, it only sends the
# store the evidence that it could not take at the time.
set -uo pipefail
# Slurm gives it no environment. The file sets FLEETBENCH_STORE, and may change any of these.
export PATH=/opt/fleetbench/bin:/opt/slurm/bin:/usr/local/bin:/usr/bin:/bin
export FLEETBENCH_CACHE=/var/cache/fleetbench FLEETBENCH_NODE=${SLURMD_NODENAME:-}
export CUDA_DEVICE_ORDER=PCI_BUS_ID # as Slurm counts GPUs in a job's mask
set -a
# shellcheck source=/dev/null
[[ ! -r /etc/fleetbench/gate.env ]] || . /etc/fleetbench/gate.env
set +a
store=${FLEETBENCH_STORE:-}

if [[ ! ${SLURM_JOB_ID:-} ]]; then
    [[ $store ]] && compgen -G "$FLEETBENCH_CACHE/gate/*/outbox/decisions/*" >/dev/null || exit 0
    exec fleetbench gate --send --store "$store" --deadline 30s
fi

# A hold runs a longer test itself, and must be able to start on a GPU that is under repair.
[[ ${SLURM_JOB_GPUS:-} && ${SLURM_JOB_COMMENT:-} != fleetbench-hold ]] || exit 0
commas=${SLURM_JOB_GPUS//[^,]/}

# HIP would apply these to what ROCr's mask has left, and so hide GPUs.
if [[ ${ROCR_VISIBLE_DEVICES:-} && -e /dev/kfd && ! -e /dev/nvidiactl ]]; then
    unset CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
fi

# A job that has just ended may take some seconds to let go of its GPUs.
said=$(fleetbench gate --expect $((${#commas} + 1)) --wait 10s ${store:+--store "$store"} 2>&1)
code=$?
if ((code)) || [[ $said == *"Cannot use the store"* ]]; then
    logger --tag fleetbench -- "job $SLURM_JOB_ID: exit code $code: $said"
fi

# Only a verdict drains. If fleetbench cannot start, that is likely so on every node, and the exit
# code does not tell: Python's for a broken package is 1 too.
fault=$(grep --max-count 1 '^fail: ' <<<"$said") || exit 0

# `fleetbench drain` knows the node by this form of reason, and by the run that it names.
reason="fleetbench gate: $fault"
if [[ $said =~ The\ evidence\ is\ run\ ([0-9a-f-]+) ]]; then
    reason+=" (as of run ${BASH_REMATCH[1]})"
fi
# Slurm's own reason would name no fault. One that somebody else has given stays.
if [[ $(sinfo --all --noheader --nodes "$SLURMD_NODENAME" --format %E | head -n 1) == none ]]; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN Reason="$reason"
fi
exit 1
