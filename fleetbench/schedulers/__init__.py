"""The site's scheduler: a module for each one, and beside them the policies that act through it."""

from fleetbench.plumbing.errors import unknown
from fleetbench.schedulers.base import Scheduler
from fleetbench.schedulers.holds import Holder
from fleetbench.schedulers.kubernetes import Kubernetes
from fleetbench.schedulers.kubernetes_holds import KubernetesHolds
from fleetbench.schedulers.slurm import Slurm
from fleetbench.schedulers.slurm_holds import SlurmHolds

SCHEDULERS = {kind.name: kind for kind in (Slurm, Kubernetes)}
HOLDERS: dict[str, type[Holder]] = {Slurm.name: SlurmHolds, Kubernetes.name: KubernetesHolds}


def scheduler_named(via: str) -> Scheduler:
    if (name := via.strip().lower()) not in SCHEDULERS:
        raise unknown("scheduler", via, SCHEDULERS)
    return SCHEDULERS[name]()


def holder_for(scheduler: Scheduler, run_id: str) -> Holder:
    return HOLDERS[scheduler.name](run_id)
