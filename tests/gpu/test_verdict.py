"""A sound card's verdict, from its real driver's answers. Like the fault tests, these go first."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fleetbench
from tests.gpu.card import BACKEND, CARD, ON_CARD

_STRAY = """
import numpy as np, pycuda.driver as cuda, sys
from tests.gpu.faulty import cubin
cuda.init()
cuda.Device(0).retain_primary_context().push()
stray = cuda.module_from_buffer(cubin(sys.argv[1])).get_function("stray")
stray(np.uint64(8), grid=(1, 1, 1), block=(1, 1, 1))
cuda.Context.synchronize()
"""
_APPLICATION_XIDS = {13, 31, 43}


@ON_CARD
def test_a_first_run_passes_with_no_warning(tmp_path):
    report = fleetbench.run(suite="standard", gpu=CARD.uuid, store=tmp_path, wait=20)
    assert (list(fleetbench.findings(tmp_path).rows), report.ok) == ([], True)
    assert fleetbench.query("SELECT verdict FROM devices", tmp_path) == [{"verdict": "pass"}]
    # The rules on clocks and links must have had their readings, or they passed unasked.
    sql = "SELECT count(top_clock_mhz * power_w * max_pcie_gen * pcie_gen) AS rows FROM results"
    assert fleetbench.query(sql, tmp_path)[0]["rows"]


@pytest.mark.gpu
def test_the_gate_passes_after_another_process_has_caused_an_applications_xid():
    monitor = BACKEND.monitor(CARD)
    crashed = subprocess.run(
        [sys.executable, "-c", _STRAY, CARD.arch],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": CARD.uuid},
        capture_output=True,
        text=True,
    )
    assert "illegal" in crashed.stderr.lower(), crashed.stderr
    time.sleep(1)  # the driver may report it late
    reading = monitor.health()
    fitness = fleetbench.gate(gpu=CARD.uuid, wait=20, deadline=120)
    assert (fitness.faults, fitness.devices) == ((), 1)
    if not _APPLICATION_XIDS & {*(reading.xids or ()), *(reading.logged_xids or ())}:
        pytest.skip("the gate passed, but neither NVML nor the kernel's log shows Xids here")
