"""Keeps a run that is under way from being resumed elsewhere, if its store has no locks.

The lock is a named actor that the driver owns, so Ray frees it however the driver ends.
"""

from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fleetbench.agent.cluster import bootstrap

_REPLY_TIMEOUT_S = 5.0


class ClusterLock:
    def __init__(self) -> None:
        self._actor: Any = None  # Ray ends an actor whose owner drops its handle

    def claim(self, run_id: str, holder: str) -> str | None:
        """Tries to take the lock. Returns its holder, or None while the actor starts or ends."""
        options = {
            "name": run_id,
            "namespace": "fleetbench",
            "get_if_exists": True,
            "num_cpus": 0,
            "max_restarts": -1,  # the loss of its worker must not let a second writer in
        }
        if not ray.util.client.ray.is_connected():  # type: ignore[no-untyped-call]
            here = ray.get_runtime_context().get_node_id()
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(here, soft=True)
        actor: Any = ray.remote(bootstrap.LockActor)
        try:
            handle = actor.options(**options).remote(holder)
            self._actor = self._actor or handle
            found = str(ray.get(handle.holder.remote(), timeout=_REPLY_TIMEOUT_S))
        except GetTimeoutError:
            return None
        except (RayActorError, ValueError):  # the holder has just exited
            self._actor = None
            return None
        if found != holder:
            self._actor = None
        return found
