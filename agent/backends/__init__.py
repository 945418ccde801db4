"""The back ends: those built in, and plug-ins."""

from pkgutil import resolve_name

from fleetbench.agent.backends.base import Backend
from fleetbench.plumbing.errors import RunError, describe, unknown
from fleetbench.plumbing.plugins import plugins
from fleetbench.schemas.device import CPU

_BUILT_IN = {
    "cuda": "fleetbench.agent.backends.cuda:CudaBackend",
    "hip": "fleetbench.agent.backends.hip:HipBackend",
    "sycl": "fleetbench.agent.backends.sycl:SyclBackend",
    CPU: "fleetbench.agent.backends.cpu:CpuBackend",
}
ON_REQUEST = ("sycl", CPU)
"""Back ends that are used only when `--backend` names them."""


def registered() -> dict[str, str]:
    """Each back end's `module:Class`, by name."""
    return _BUILT_IN | plugins("backends")


def load(name: str) -> Backend:
    targets = registered()
    if name not in targets:
        raise unknown("back end", name, targets)
    try:
        backend: Backend = resolve_name(targets[name])()
    except Exception as error:
        raise RunError(f"the back end {name} cannot be loaded: {describe(error)}") from error
    return backend
