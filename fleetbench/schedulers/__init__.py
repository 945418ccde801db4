"""The site's scheduler: a module for each one, and beside them the policies that act through it."""

from fleetbench.plumbing.errors import unknown
from fleetbench.schedulers.base import Scheduler
from fleetbench.schedulers.kubernetes import Kubernetes
from fleetbench.schedulers.slurm import Slurm

SCHEDULERS = {kind.name: kind for kind in (Slurm, Kubernetes)}


def scheduler_named(via: str) -> Scheduler:
    if (name := via.strip().lower()) not in SCHEDULERS:
        raise unknown("scheduler", via, SCHEDULERS)
    return SCHEDULERS[name]()
