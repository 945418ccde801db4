"""A card's identity and sensors, through NVML. A field that the card does not report is None."""

import time
from collections.abc import Callable
from typing import Any

import pynvml

from fleetbench.agent.backends.base import Monitor
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Status, Telemetry
from fleetbench.schemas.text import format_bytes, plural

# Bits of nvmlClocksEventReasons. The lowest, an idle GPU, is no throttle.
_THROTTLES = {
    0x02: "application_clocks",
    0x04: "sw_power_cap",
    0x08: "hw_slowdown",
    0x10: "sync_boost",
    0x20: "sw_thermal",
    0x40: "hw_thermal",
    0x80: "hw_power_brake",
    0x100: "display_clock",
}
# A desktop or a monitoring daemon may hold this much, and our own libraries may load this much.
_SPARE_BYTES = 2**30
_IDLE_PCT = 10
_SETTLE_S = (
    2.0  # utilisation is an average over up to a second, which may have been our last child's
)


def list_devices() -> list[Device]:
    try:
        pynvml.nvmlInit()
        return [_describe(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []


def _describe(index: int) -> Device:
    common: dict[str, Any] = {
        "backend": "cuda",
        "index": index,
        "vendor": "nvidia",
        "vendor_impl": "cublaslt",
        "driver_version": _ask(pynvml.nvmlSystemGetDriverVersion),
    }
    try:
        card = pynvml.nvmlDeviceGetHandleByIndex(index)
        uuid = pynvml.nvmlDeviceGetUUID(card)
        major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(card)
    except pynvml.NVMLError as error:
        cause = f"the driver cannot reach the card ({error})"
        return Device(**common, fault=Fault(cause, "look for an Xid in dmesg", Status.LOST))
    pci, memory = (
        _ask(pynvml.nvmlDeviceGetPciInfo, card),
        _ask(pynvml.nvmlDeviceGetMemoryInfo, card),
    )
    is_split = (_ask(pynvml.nvmlDeviceGetMigMode, card) or [0])[0]
    split = Fault("the card is in MIG mode", "only whole cards are measured", Status.UNSUPPORTED)
    return Device(
        **common,
        name=_ask(pynvml.nvmlDeviceGetName, card),
        uuid=uuid,
        arch=f"sm_{major}{minor}",
        memory_bytes=memory and memory.total,
        pci_bus_id=pci and f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0",
        serial=_ask(pynvml.nvmlDeviceGetSerial, card),
        vbios=_ask(pynvml.nvmlDeviceGetVbiosVersion, card),
        fault=split if is_split else None,
    )


class NvmlMonitor(Monitor):
    def __init__(self, uuid: str, allocated: Callable[[], int]) -> None:
        pynvml.nvmlInit()
        self._card = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        self._allocated = allocated
        self._own_processes = self._baseline_bytes = 0
        try:
            self._events = pynvml.nvmlEventSetCreate()
            kind = pynvml.nvmlEventTypeXidCriticalError
            pynvml.nvmlDeviceRegisterEvents(self._card, kind, self._events)
        except pynvml.NVMLError:
            self._events = None

    def occupant(self) -> str | None:
        """Evidence that the card is in use, before we have a context on it."""
        deadline = time.monotonic() + _SETTLE_S
        while True:
            evidence = self.intruder()
            load = self._ask(pynvml.nvmlDeviceGetUtilizationRates)
            if not evidence and load and load.gpu > _IDLE_PCT:
                evidence = f"the GPU is {load.gpu}% busy with other work"
            if not evidence or time.monotonic() > deadline:
                return evidence
            time.sleep(0.1)

    def context_created(self) -> None:
        self._own_processes, self._baseline_bytes = 1, self._used_bytes()

    def intruder(self) -> str | None:
        # In a container the list of processes may be empty, or hold ids of another namespace.
        # So count them, and look at memory too.
        processes = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses) or []
        if (others := len(processes) - self._own_processes) > 0:
            return f"the GPU is shared with {plural(others, 'other program')}"
        held = self._used_bytes() - self._baseline_bytes - self._allocated()
        if held > _SPARE_BYTES:
            return f"another program holds {format_bytes(held)} of the GPU's memory"
        return None

    def sample(self) -> Telemetry:
        ask = self._ask
        reasons = ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        ecc, remapped = ask(pynvml.nvmlDeviceGetEccMode), ask(pynvml.nvmlDeviceGetRemappedRows)
        # The usual reading is an average over a second, which would reach back before the load.
        power = self._field(pynvml.NVML_FI_DEV_POWER_INSTANT) or ask(pynvml.nvmlDeviceGetPowerUsage)
        limit = ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)
        return Telemetry(
            clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            power_w=power / 1000 if power else None,
            power_limit_w=limit / 1000 if limit else None,
            temperature_c=ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU),
            memory_temperature_c=self._field(pynvml.NVML_FI_DEV_MEMORY_TEMP) or None,
            throttle_reasons=None
            if reasons is None
            else tuple(name for bit, name in _THROTTLES.items() if reasons & bit),
            pcie_gen=ask(pynvml.nvmlDeviceGetCurrPcieLinkGeneration),
            pcie_width=ask(pynvml.nvmlDeviceGetCurrPcieLinkWidth),
            ecc_enabled=bool(ecc[0]) if ecc else None,
            ecc_corrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED),
            ecc_uncorrected=self._ecc_errors(pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED),
            remapped_rows=remapped[0] + remapped[1] if remapped else None,
            xids=self._xids(),
        )

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return _ask(function, self._card, *arguments)

    def _used_bytes(self) -> int:
        # The second version of this call leaves out what the driver reserves for itself.
        memory = self._ask(pynvml.nvmlDeviceGetMemoryInfo, pynvml.nvmlMemory_v2)
        return int(memory.used) if memory else 0

    def _ecc_errors(self, kind: int) -> Any:
        return self._ask(pynvml.nvmlDeviceGetTotalEccErrors, kind, pynvml.NVML_VOLATILE_ECC)

    def _field(self, field: int) -> int | None:
        values = self._ask(pynvml.nvmlDeviceGetFieldValues, [field])
        return int(values[0].value.uiVal) if values and not values[0].nvmlReturn else None

    def _xids(self) -> tuple[int, ...] | None:
        if self._events is None:
            return None
        found: list[int] = []
        while len(found) < 100 and (event := _ask(pynvml.nvmlEventSetWait_v2, self._events, 0)):
            found.append(event.eventData)
        return tuple(found)


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
