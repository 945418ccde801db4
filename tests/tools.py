"""The optional programs and libraries that some tests need.

A test that calls `need` must be `slow`, since `make test` needs only Python. It is skipped, with
the reason, where its tool is absent. Under `CI=true` it fails instead, so that CI cannot pass by
skipping.
"""

import functools
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

# Where `make tools` puts what it takes from conda-forge, one prefix each.
INSTALLED = Path(sys.prefix, "tools")
_OPENCL = Path(sys.prefix, "lib", "libintelocl.so")


def need(what: str) -> Path:
    """Where the tool lies: its program, or for a library its prefix or file."""
    if found := find(what):
        return found
    reason = f"needs {_TOOLS[what][0]}; {_CURES.get(what, '`make tools` installs it')}"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


@functools.cache
def find(what: str) -> Path | None:
    return _TOOLS[what][1]()


def environment() -> dict[str, str]:
    """The variables that lead the product to what `make tools` installed. The user's own stay."""
    paths = {"ROCM_PATH": INSTALLED / "hip", "OCL_ICD_FILENAMES": _OPENCL}
    return {
        name: str(path) for name, path in paths.items() if name not in os.environ and path.exists()
    }


def _program(*names: str) -> Path | None:
    ours = [Path(sys.prefix, "bin"), *INSTALLED.glob("*/bin")]
    path = os.pathsep.join([*map(str, ours), *os.get_exec_path(), "/usr/sbin", "/sbin"])
    return next((Path(found) for name in names if (found := shutil.which(name, path=path))), None)


def _hip() -> Path | None:
    prefix = Path((os.environ | environment()).get("ROCM_PATH", "/opt/rocm"))
    return prefix if find_spec("rocm") and any(prefix.glob("lib/libhiprtc.so*")) else None


def _sycl() -> Path | None:
    return _OPENCL if find_spec("dpctl") and _OPENCL.exists() else None


def _chromium() -> Path | None:
    return _program("chromium", "chromium-browser") if find_spec("playwright") else None


def _netns() -> Path | None:
    """Having `ip` is not enough: a container may forbid namespaces, or links within them."""
    ip, unshare = _program("ip"), _program("unshare")
    if not (ip and unshare and _program("nsenter")):
        return None
    trial = [unshare, "--map-root-user", "--net", "--mount", ip, "link", "add", "type", "veth"]
    return None if subprocess.run(trial, capture_output=True).returncode else ip


def _root() -> Path | None:
    return None if os.geteuid() else _netns()


_TOOLS = {
    "cc": ("a C compiler", lambda: _program("cc")),
    "pdftotext": ("pdftotext", lambda: _program("pdftotext")),
    "chromium": ("Chromium and Playwright", _chromium),
    "etcd": ("etcd", lambda: _program("etcd")),
    "hadolint": ("hadolint", lambda: _program("hadolint")),
    "hip": ("the HIP compiler", _hip),
    "kube-apiserver": ("Kubernetes' API server", lambda: _program("kube-apiserver")),
    "kube-scheduler": ("Kubernetes' scheduler", lambda: _program("kube-scheduler")),
    "kubectl": ("kubectl", lambda: _program("kubectl")),
    "netns": ("private network namespaces", _netns),
    "prometheus": ("Prometheus", lambda: _program("prometheus")),
    "promtool": ("promtool", lambda: _program("promtool")),
    "root": ("root, in private namespaces", _root),
    "seaweedfs": ("SeaweedFS", lambda: _program("weed")),
    "shellcheck": ("ShellCheck", lambda: _program("shellcheck")),
    "slurm": ("Slurm", lambda: next(INSTALLED.glob("slurm/sbin/slurmd-wlm"), None)),
    "strace": ("strace", lambda: _program("strace")),
    "sycl": ("the SYCL runtime", _sycl),
    "systemd-analyze": ("systemd-analyze", lambda: _program("systemd-analyze")),
}
_CURES = {"netns": "install iproute2, and allow `unshare -rnm`", "root": "run as root"}
