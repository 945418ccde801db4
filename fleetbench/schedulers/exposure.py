"""The work that still reaches a sick GPU. A drain keeps only new jobs away."""

from collections.abc import Iterator
from typing import Any

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.render.findings import short_id
from fleetbench.plumbing.errors import RunError
from fleetbench.plumbing.text import abridge
from fleetbench.schedulers.base import Scheduler

Row = dict[str, Any]

# Slurm numbers GPUs as NVML does, by their addresses.
_GPUS = """
    WITH wrong AS (FROM findings WHERE kind = 'corruption' AND severity = 'fail')
    SELECT device_id, device_id IN (SELECT device_id FROM wrong) AS is_wrong
    FROM devices
    WHERE node = $node AND state <> 'retired' AND source = 'fleetbench' AND vendor <> 'cpu'
    ORDER BY pci_bus_id"""


def exposure(scheduler: Scheduler, database: Database, node: str, name: str) -> Iterator[str]:
    """Sentences on the node that the store calls `node`, and the scheduler `name`."""
    gpus = database.fetch(_GPUS, node=node)
    wrong = {at: short_id(gpu["device_id"]) for at, gpu in enumerate(gpus) if gpu["is_wrong"]}
    try:
        jobs = scheduler.jobs(name, len(gpus))
    except RunError as error:
        yield f"The {scheduler.job_noun}s that still run on {name} could not be listed: {error}."
        return
    if doubtful := [job for job in jobs if wrong and (job.gpus is None or job.gpus & wrong.keys())]:
        runs = "running" if all(job.gpus for job in doubtful) else "that may be running"
        yield (
            f"Wrong results from {abridge([*wrong.values()], 4)} on {name} put in doubt the output "
            f"of each {scheduler.job_noun} {runs} on it: "
            f"{abridge([job.name for job in doubtful], 12)}. "
            f"To evict them: {scheduler.evict_command(doubtful)}"
        )
    if workers := [job for job in jobs if job.is_ray_worker]:
        yield (
            f"Ray's other jobs still get the GPUs of {name}, the sick one too, through "
            f"{abridge([job.name for job in workers], 4)}, as a drain does not stop Ray."
        )
