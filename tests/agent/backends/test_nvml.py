from types import SimpleNamespace

import pynvml
import pytest

from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.schemas.result import Telemetry

GIB = 2**30


def monitor(allocated=0):
    return NvmlMonitor("GPU-0", lambda: allocated)


def field(value, status=pynvml.NVML_SUCCESS):
    return SimpleNamespace(nvmlReturn=status, value=SimpleNamespace(uiVal=value))


def test_sensors_come_in_our_units(machine):
    fields = {pynvml.NVML_FI_DEV_POWER_INSTANT: 698_500, pynvml.NVML_FI_DEV_MEMORY_TEMP: 71}
    machine.add(
        ClockInfo={pynvml.NVML_CLOCK_SM: 1410, pynvml.NVML_CLOCK_MEM: 2619}.get,
        FieldValues=lambda ids: [field(fields[one]) for one in ids],
        PowerUsage=120_000,
        EnforcedPowerLimit=700_000,
        Temperature=64,
        CurrentClocksEventReasons=pynvml.nvmlClocksEventReasonGpuIdle
        | pynvml.nvmlClocksEventReasonSwPowerCap
        | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
        CurrPcieLinkGeneration=5,
        CurrPcieLinkWidth=16,
        EccMode=[1, 0],
        TotalEccErrors=lambda kind, _: 7 if kind == pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED else 0,
        RemappedRows=(2, 1, 0, 0),
    )
    assert monitor().sample() == Telemetry(
        clock_mhz=1410,
        memory_clock_mhz=2619,
        power_w=698.5,
        power_limit_w=700,
        temperature_c=64,
        memory_temperature_c=71,
        throttle_reasons=("sw_power_cap", "hw_thermal"),
        pcie_gen=5,
        pcie_width=16,
        ecc_enabled=True,
        ecc_corrected=7,
        ecc_uncorrected=0,
        remapped_rows=3,
        xids=(),
    )


def test_what_a_card_does_not_report_is_none_and_power_falls_back_to_the_average(machine):
    machine.add(FieldValues=[field(123, pynvml.NVML_ERROR_NOT_SUPPORTED)], PowerUsage=72_000)
    assert monitor().sample() == Telemetry(power_w=72, xids=())


def test_an_xid_is_reported_once(machine):
    machine.add()
    sensors = monitor()
    machine.xids += [31, 79]
    assert [sensors.sample().xids for _ in range(2)] == [(31, 79), ()]


@pytest.mark.parametrize(
    ("answers", "evidence"),
    [
        ({"ComputeRunningProcesses": [object()]}, "shared with 1 other program"),
        ({"MemoryInfo": SimpleNamespace(used=20 * GIB)}, "holds 20.0 GiB"),
        ({"UtilizationRates": SimpleNamespace(gpu=97)}, "97% busy"),
    ],
)
def test_an_occupant_shows_by_its_process_its_memory_or_its_load(machine, answers, evidence):
    card = machine.add(ComputeRunningProcesses=[], UtilizationRates=SimpleNamespace(gpu=0))
    assert monitor().occupant() is None
    card.update(answers)
    assert evidence in monitor().occupant()


def test_our_own_process_and_memory_are_no_intruder(machine):
    card = machine.add(ComputeRunningProcesses=[object()], MemoryInfo=SimpleNamespace(used=GIB))
    sensors = monitor(allocated=10 * GIB)
    sensors.context_created()
    card["MemoryInfo"].used += 10 * GIB
    assert sensors.intruder() is None
    card["MemoryInfo"].used += 4 * GIB
    assert "holds 4.0 GiB" in sensors.intruder()
