from types import SimpleNamespace

import pynvml
import pytest

from fleetbench.agent.backends import kernel_log
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.schemas.result import Telemetry

GIB = 2**30
PROCESS = SimpleNamespace(pid=4242)


def monitor(allocated=0):
    return NvmlMonitor("GPU-0", lambda: allocated)


def field(value, status=pynvml.NVML_SUCCESS):
    answer = pynvml.c_nvmlFieldValue_t(nvmlReturn=status)
    if value < 2**32:
        answer.value.ullVal = 2**64 - 1  # the half that a narrow value leaves is not ours to read
        answer.valueType, answer.value.uiVal = pynvml.NVML_VALUE_TYPE_UNSIGNED_INT, value
    else:
        answer.valueType, answer.value.ullVal = pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG, value
    return answer


def only(known):
    """Answers these fields, and no others."""
    refusal = field(7, pynvml.NVML_ERROR_NOT_SUPPORTED)
    return lambda ids: [field(known[one]) if one in known else refusal for one in ids]


def test_sensors_come_in_our_units(machine):
    fields = {pynvml.NVML_FI_DEV_POWER_INSTANT: 698_500, pynvml.NVML_FI_DEV_MEMORY_TEMP: 71}
    fields[pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN] = 90 * 10**9
    fields[pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_THERM_SLOWDOWN] = 10**9 // 2
    machine.add(
        ClockInfo={pynvml.NVML_CLOCK_SM: 1410, pynvml.NVML_CLOCK_MEM: 2619}.get,
        FieldValues=lambda ids: [field(fields.get(one, 0)) for one in ids],
        PowerUsage=120_000,
        EnforcedPowerLimit=700_000,
        Temperature=64,
        CurrentClocksEventReasons=pynvml.nvmlClocksEventReasonGpuIdle
        | pynvml.nvmlClocksEventReasonSwPowerCap
        | pynvml.nvmlClocksEventReasonHwThermalSlowdown,
        CurrPcieLinkGeneration=5,
        CurrPcieLinkWidth=16,
        EccMode=[1, 0],
        TotalEccErrors=lambda kind, span: [[7, 70], [0, 1]][kind][span],
        RemappedRows=(2, 1, 0, 0),
    )
    assert monitor().health() == Telemetry(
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
        ecc_uncorrected_since_load=0,
        ecc_corrected_lifetime=70,
        ecc_uncorrected_lifetime=1,
        remapped_rows=3,
        rows_remapped_for_corrected=2,
        remap_pending=False,
        remap_failed=False,
        recovery_action="none",
        sensor_error="none",
        xids=(),
        sw_thermal_s=90,
        hw_thermal_s=0.5,
        power_brake_s=0,
    )


@pytest.mark.parametrize(("driver", "seconds"), [("580.65.06", None), ("580.126.09", 6)])
def test_slowdowns_are_not_read_from_a_driver_whose_field_means_something_else(
    machine, driver, seconds
):
    machine.nvmlSystemGetDriverVersion = lambda: driver
    brake = pynvml.NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN
    machine.add(FieldValues=only({brake: 6 * 10**9}))
    assert monitor().health().power_brake_s == seconds


HOPPER = {
    (getattr(pynvml, f"NVML_FI_DEV_NVLINK_ERROR_DL_{kind}"), link): count
    for kind, count in (("REPLAY", 1), ("RECOVERY", 2), ("CRC", 3))
    for link in range(4)
}
AMPERE = {
    getattr(pynvml, f"NVML_FI_DEV_NVLINK_{kind}_ERROR_COUNT_TOTAL"): count
    for kind, count in (("REPLAY", 4), ("RECOVERY", 8), ("CRC_FLIT", 5), ("CRC_DATA", 7))
}


@pytest.mark.parametrize(
    ("known", "counts"),
    [(HOPPER, (4, 8, 12)), (AMPERE, (4, 8, 12)), (dict([*HOPPER.items()][1:]), (None, 8, 12))],
)
def test_nvlink_errors_are_summed_over_all_links_or_not_at_all(machine, known, counts):
    def state(link):
        if link >= 4:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_INVALID_ARGUMENT)
        return link > 0

    machine.add(NvLinkState=state, FieldValues=only(known))
    read = monitor().health()
    assert (read.nvlink_replays, read.nvlink_recoveries, read.nvlink_crc_errors) == counts
    assert read.nvlinks == 3


def test_what_a_card_does_not_report_is_none_and_power_falls_back_to_the_average(machine):
    machine.add(FieldValues=[field(123, pynvml.NVML_ERROR_NOT_SUPPORTED)], PowerUsage=72_000)
    assert monitor().health() == Telemetry(power_w=72, xids=(), sensor_error="none")


@pytest.mark.parametrize("code", [pynvml.NVML_ERROR_UNKNOWN, pynvml.NVML_ERROR_TIMEOUT])
def test_an_error_counts_only_from_a_question_that_sound_cards_answer(machine, code):
    optional = ("NvLinkState", "RetiredPagesPendingStatus", "ValidateInforom", "GpuFabricInfo")
    optional += ("FieldValues", "MaxClockInfo", "MaxPcieLinkGeneration", "VirtualizationMode")
    card = machine.add(**dict.fromkeys(optional, pynvml.NVMLError(code)))
    card["RemappedRows"] = pynvml.NVMLError(pynvml.NVML_ERROR_NO_PERMISSION)
    sensors = monitor()
    assert sensors.health().sensor_error == "none"
    card["PowerUsage"] = pynvml.NVMLError(code)
    assert sensors.health().sensor_error != "none"
    card["PowerUsage"] = 72_000
    assert sensors.health().sensor_error == "none"


def test_only_a_whole_card_has_a_top_clock(machine):
    machine.add(MaxClockInfo={pynvml.NVML_CLOCK_SM: 1410}.get)
    machine.add(MaxClockInfo=1410, VirtualizationMode=pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU)
    machine.split(machine.add(MaxClockInfo=1410), "1g.5gb")
    readings = [NvmlMonitor(uuid, int).health() for uuid in ("GPU-0", "GPU-1", "MIG-2-0")]
    assert [each.top_clock_mhz for each in readings] == [1410, None, None]


def test_an_xid_is_reported_once(machine):
    machine.add()
    sensors = monitor()
    machine.xids += [31, 79]
    assert [sensors.sample().xids for _ in range(2)] == [(31, 79), ()]


@pytest.mark.parametrize(
    ("answers", "evidence"),
    [
        ({"ComputeRunningProcesses": [PROCESS]}, "shared with 1 other program: python3 4242"),
        ({"MemoryInfo": SimpleNamespace(used=20 * GIB)}, "holds 20.0 GiB"),
        (
            {
                "UtilizationRates": SimpleNamespace(gpu=97),
                "MemoryInfo": SimpleNamespace(used=GIB // 2),
            },
            "97% busy",
        ),
    ],
)
def test_an_occupant_shows_by_its_process_its_memory_or_its_load(machine, answers, evidence):
    card = machine.add(ComputeRunningProcesses=[], UtilizationRates=SimpleNamespace(gpu=0))
    assert monitor().occupant() is None
    card.update(answers)
    machine.programs[4242] = "python3"
    assert evidence in monitor().occupant()


def test_our_own_process_and_memory_are_no_intruder(machine):
    card = machine.add(ComputeRunningProcesses=[PROCESS], MemoryInfo=SimpleNamespace(used=GIB))
    sensors = monitor(allocated=10 * GIB)
    sensors.context_created()
    card["MemoryInfo"].used += 10 * GIB
    assert sensors.intruder() is None
    card["MemoryInfo"].used += 4 * GIB
    assert "holds 4.0 GiB" in sensors.intruder()


def test_a_load_that_is_stuck_with_no_process_and_no_memory_is_no_occupant(machine):
    machine.add(ComputeRunningProcesses=[], UtilizationRates=SimpleNamespace(gpu=100))
    assert monitor().occupant() is None


def test_an_mps_server_is_no_occupant_until_it_has_a_client(machine):
    card = machine.add(ComputeRunningProcesses=[SimpleNamespace(pid=7)])
    machine.programs |= {7: "nvidia-cuda-mps-server", 4242: "train"}
    assert monitor().occupant() is None
    card["MPSComputeRunningProcesses"] = [PROCESS]
    assert monitor().occupant().endswith("1 other program: train 4242")


def test_memory_that_we_freed_and_the_driver_still_counts_is_no_intruder(machine):
    card, allocated = machine.add(), [10 * GIB]
    sensors = NvmlMonitor("GPU-0", lambda: allocated[0])
    card["MemoryInfo"].used = 10 * GIB
    assert sensors.intruder() is None
    allocated[0] = 0
    assert sensors.intruder() is None


def test_driver_525_is_asked_for_its_throttle_reasons_by_the_older_name(machine):
    missing = pynvml.NVMLError(pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)
    machine.add(CurrentClocksEventReasons=missing, CurrentClocksThrottleReasons=4)
    assert monitor().sample().throttle_reasons == ("sw_power_cap",)


def test_the_kernels_log_gives_this_cards_xids_as_they_come(machine):
    machine.add()
    line = "4,900,1,-;NVRM: Xid (PCI:0000:{}:00): {}, pid=2695, name=python, channel 0xa\n"
    kernel_log.LOG.write_text(line.format("3b", 31) + line.format("3c", 79))
    sensors = monitor()
    assert sensors.health().logged_xids == (31,)
    with kernel_log.LOG.open("a") as log:
        log.write(line.format("3b", 119) + line.format("3b", 31))
    assert sensors.health().logged_xids == (31, 31, 119)
