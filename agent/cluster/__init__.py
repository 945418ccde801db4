"""Runs a plan on Ray. Ray itself is imported only by the driver's process and by its workers."""

from fleetbench.agent.cluster.executor import ClusterExecutor

__all__ = ["ClusterExecutor"]
