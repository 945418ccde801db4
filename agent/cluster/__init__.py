"""Runs a plan on Ray. Ray itself is imported only by the driver's process and by its workers."""

from fleetbench.agent.wheels.node import activate

activate()  # on a node, what the imports below need may have come with the job

from fleetbench.agent.cluster.executor import ClusterExecutor  # noqa: E402

__all__ = ["ClusterExecutor"]
