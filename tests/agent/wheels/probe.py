"""A back end whose child loads all of CUDA that can be loaded with no card, and says from where."""

import ctypes
import json
import os
from importlib.util import find_spec
from pathlib import Path

from fleetbench.agent.backends.cpu import CpuBackend
from fleetbench.agent.backends.cuda import cublaslt
from fleetbench.kernels.compile import nvrtc
from fleetbench.kernels.helpers import audit_program

PLUG_IN = f"cpu={__name__}:Probe"


class Probe(CpuBackend):
    def open(self, device):
        import pynvml  # noqa: F401

        (module,) = Path(find_spec("pycuda").origin).parent.glob("_driver.*.so")
        try:
            ctypes.CDLL(module)
            lacks = None
        except OSError as error:
            lacks = str(error).partition(":")[0]
        program = audit_program("sm_90")
        found = {"pycuda": str(module), "lacks": lacks, "cubin": len(nvrtc.build(program).code)}
        found["cublaslt"] = cublaslt._library()._name
        Path(os.environ["HOME"], "found.json").write_text(json.dumps(found))
        return super().open(device)
