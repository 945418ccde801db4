"""A card's identity and sensors, through NVML. A field that the card does not report is None."""

import ctypes
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pynvml

from fleetbench.agent.backends.kernel_log import KernelLog
from fleetbench.agent.backends.occupancy import GpuMonitor
from fleetbench.agent.backends.ports import with_ports
from fleetbench.schemas.device import Device, Fault
from fleetbench.schemas.result import Status, Telemetry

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
# Older releases of the bindings lack names for this field and its values.
_RECOVERY_FIELD = 230
_RECOVERY_ACTIONS = {
    0: "none",
    1: "gpu_reset",
    2: "node_reboot",
    3: "drain_p2p",
    4: "drain_and_reset",
}
# Fields that count the nanoseconds of each slowdown. Earlier drivers give their ids other meanings.
_SLOWDOWN_FIELDS = {"sw_thermal_s": 269, "hw_thermal_s": 270, "power_brake_s": 271}
_SLOWDOWN_DRIVER = (580, 82)
# Hopper counts an error for each link. Older cards have a field for the total.
_NVLINK_FIELDS = {
    "nvlink_replays": (161, [52]),
    "nvlink_recoveries": (162, [59]),
    "nvlink_crc_errors": (163, [38, 45]),
}
# Errors that say that the card is sick. All others say that it, or this caller, lacks a sensor.
_SENSOR_ERRORS = {
    pynvml.NVML_ERROR_CORRUPTED_INFOROM: "a corrupt infoROM",
    pynvml.NVML_ERROR_GPU_IS_LOST: "the GPU is lost",
    pynvml.NVML_ERROR_INSUFFICIENT_POWER: "a power cable is not attached",
    pynvml.NVML_ERROR_IRQ_ISSUE: "a fault in its interrupts",
    pynvml.NVML_ERROR_TIMEOUT: "a timeout",
    pynvml.NVML_ERROR_UNKNOWN: "an unknown error",
}
_FABRIC_STATES = {1: "not started", 2: "in progress", 3: "ready"}  # 0 is a card with no fabric
_SWITCH = "NVSwitch"
_ANCESTORS = {0: "PIX", 10: "PIX", 20: "PXB", 30: "PHB", 40: "NODE", 50: "SYS"}
_MPS_SERVER = "nvidia-cuda-mps-server"
SLICE_PREFIX = "MIG-"
_NO_SLICE = Fault(
    "the card is in MIG mode and has no slice",
    "make some with `nvidia-smi mig -cgi PROFILE -C`, or turn MIG off",
    Status.UNSUPPORTED,
)


class _FabricInfo(ctypes.Structure):
    """As nvml.h has it. The bindings make `state` too wide, and older ones the UUID too."""

    _fields_ = (
        ("cluster_uuid", ctypes.c_ubyte * 16),
        ("status", ctypes.c_int),
        ("clique", ctypes.c_uint),
        ("state", ctypes.c_ubyte),
    )


def list_devices() -> list[Device]:
    """The cards. One in MIG mode gives its slices instead, which all have the card's index."""
    return [found for index in _indices() for found in _at(index)]


def has_split_card() -> bool:
    return any(map(_is_split, _indices()))


def _indices() -> range:
    try:
        pynvml.nvmlInit()
        return range(pynvml.nvmlDeviceGetCount())
    except pynvml.NVMLError:
        return range(0)


def card_uuid(index: int) -> str | None:
    card = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
    return None if card is None else _ask(pynvml.nvmlDeviceGetUUID, card)


def _is_split(index: int) -> bool:
    card = _ask(pynvml.nvmlDeviceGetHandleByIndex, index)
    return card is not None and bool((_ask(pynvml.nvmlDeviceGetMigMode, card) or [0])[0])


def _at(index: int) -> list[Device]:
    whole = _describe(index)
    if whole.fault or not _is_split(index):
        return [whole]
    return list(_slices(whole)) or [replace(whole, fault=_NO_SLICE)]


def _slices(whole: Device) -> Iterator[Device]:
    card = pynvml.nvmlDeviceGetHandleByIndex(whole.index)
    for place in range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, card) or 0):
        part = _ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, card, place)
        if part is None or not (uuid := _ask(pynvml.nvmlDeviceGetUUID, part)):
            continue  # an empty place, or a slice that this container was not given
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, part)
        name = _ask(pynvml.nvmlDeviceGetName, part) or ""
        if " MIG " not in name:  # under the card's own name, it would be held to the card's peak
            units = getattr(_ask(pynvml.nvmlDeviceGetAttributes, part), "multiprocessorCount", "?")
            name = f"{whole.name} MIG {units}SM"
        yield replace(whole, name=name, uuid=uuid, memory_bytes=memory and memory.total)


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
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, card)
    return Device(
        **common,
        name=_ask(pynvml.nvmlDeviceGetName, card),
        uuid=uuid,
        arch=f"sm_{major}{minor}",
        memory_bytes=memory and memory.total,
        pci_bus_id=_address(card),
        serial=_ask(pynvml.nvmlDeviceGetSerial, card),
        part_number=_ask(pynvml.nvmlDeviceGetBoardPartNumber, card) or None,
        vbios=_ask(pynvml.nvmlDeviceGetVbiosVersion, card),
    )


def _address(card: Any) -> str | None:
    pci = _ask(pynvml.nvmlDeviceGetPciInfo, card)
    return _as_address(pci) if pci else None


def _as_address(pci: Any) -> str:
    return f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0"


def nvlinks_between(uuid: str, peer_uuid: str) -> str | None:
    """`NV2` for two links that join the cards, or `NVSwitch`. None if they have no NVLink path.

    A switch's links are not counted, so that a card that has lost some is held against the others.
    """
    ends, peers_ends = _nvlink_ends(uuid), _nvlink_ends(peer_uuid)
    if _SWITCH in ends and _SWITCH in peers_ends:
        return _SWITCH
    peer = _ask(pynvml.nvmlDeviceGetHandleByUUID, peer_uuid)
    count = 0 if peer is None else ends.count(_address(peer) or "")
    return f"NV{count}" if count else None


def pcie_between(uuid: str, peer_uuid: str) -> str | None:
    """What lies between the cards, as `nvidia-smi topo` names it."""
    cards = [_ask(pynvml.nvmlDeviceGetHandleByUUID, each) for each in (uuid, peer_uuid)]
    if any(card is None for card in cards):
        return None
    return _ANCESTORS.get(_ask(pynvml.nvmlDeviceGetTopologyCommonAncestor, *cards))


@functools.cache
def _nvlink_ends(uuid: str) -> tuple[str, ...]:
    """Where each active link leads: to a switch, or to a PCI address."""
    card, ends = _ask(pynvml.nvmlDeviceGetHandleByUUID, uuid), []
    for link in range(0 if card is None else pynvml.NVML_NVLINK_MAX_LINKS):
        if not _ask(pynvml.nvmlDeviceGetNvLinkState, card, link):
            continue
        kind = _ask(pynvml.nvmlDeviceGetNvLinkRemoteDeviceType, card, link)
        if kind == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            ends.append(_SWITCH)
        elif pci := _ask(pynvml.nvmlDeviceGetNvLinkRemotePciInfo, card, link):
            ends.append(_as_address(pci))
    return tuple(ends)


class NvmlMonitor(GpuMonitor):
    """A MIG slice has processes and memory of its own, and the sensors of its card."""

    def __init__(self, uuid: str, allocated: Callable[[], int]) -> None:
        super().__init__(allocated)
        pynvml.nvmlInit()
        self._card = self._device = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        if uuid.startswith(SLICE_PREFIX):
            self._card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self._device)
        try:
            self._events = pynvml.nvmlEventSetCreate()
            kind = pynvml.nvmlEventTypeXidCriticalError
            pynvml.nvmlDeviceRegisterEvents(self._card, kind, self._events)
        except pynvml.NVMLError:
            self._events = None
        self._address = _address(self._card)
        self._log = KernelLog("nvidia", self._address) if self._address else None
        self._errors: set[int] = set()

    def sample(self) -> Telemetry:
        ask = self._ask
        reasons = ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if reasons is None:  # driver 525 has only the older name
            reasons = ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        ecc = ask(pynvml.nvmlDeviceGetEccMode)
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
            xids=self._xids(),
        )

    def health(self) -> Telemetry:
        self._errors = set()
        ask = self._ask
        corrected = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
        uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
        count = functools.partial(ask, pynvml.nvmlDeviceGetTotalEccErrors)
        since_load = count(uncorrected, pynvml.NVML_VOLATILE_ECC)
        # Rows remapped for corrected and uncorrected errors; whether one is pending, and failed.
        rows = ask(pynvml.nvmlDeviceGetRemappedRows)
        pending = rows[2] if rows else self._probe(pynvml.nvmlDeviceGetRetiredPagesPendingStatus)
        banks = ask(pynvml.nvmlDeviceGetRowRemapperHistogram)
        limit = ask(pynvml.nvmlDeviceGetPowerManagementDefaultLimit)
        replays = ask(pynvml.nvmlDeviceGetPcieReplayCounter)
        reading = replace(
            self.sample(),
            ecc_corrected=count(corrected, pynvml.NVML_VOLATILE_ECC),
            ecc_uncorrected=since_load,
            ecc_uncorrected_since_load=since_load,
            ecc_corrected_lifetime=count(corrected, pynvml.NVML_AGGREGATE_ECC),
            ecc_uncorrected_lifetime=count(uncorrected, pynvml.NVML_AGGREGATE_ECC),
            remapped_rows=rows[0] + rows[1] if rows else None,
            rows_remapped_for_corrected=rows[0] if rows else None,
            remap_pending=None if pending is None else bool(pending),
            remap_failed=bool(rows[3]) if rows else None,
            full_banks=banks.none if banks else None,
            sram_threshold_exceeded=self._is_sram_worn(),
            recovery_action=self._recovery_action(),
            pcie_replays=replays,
            pcie_replays_since_load=replays,
            **self._slowdowns(),
            **self._nvlinks(),
            default_power_limit_w=limit / 1000 if limit else None,
            top_clock_mhz=self._top_clock_mhz(),
            max_pcie_gen=self._probe(pynvml.nvmlDeviceGetMaxPcieLinkGeneration),
            fabric_state=self._fabric_state(),
            sensor_error=self._sensor_error(),  # last, as it sums up the other calls
        )
        if not (self._log and self._address):
            return reading
        return with_ports(self._log.added_to(reading), self._address)

    def _slowdowns(self) -> dict[str, Any]:
        release = re.findall("[0-9]+", _ask(pynvml.nvmlSystemGetDriverVersion) or "")
        if tuple(map(int, release)) < _SLOWDOWN_DRIVER:
            return {}
        counts = {name: self._field(field) for name, field in _SLOWDOWN_FIELDS.items()}
        return {name: count / 1e9 for name, count in counts.items() if count is not None}

    def _nvlinks(self) -> dict[str, Any]:
        """How many are active, and the errors of all."""
        states = {
            link: state
            for link in range(pynvml.NVML_NVLINK_MAX_LINKS)
            if (state := self._probe(pynvml.nvmlDeviceGetNvLinkState, link)) is not None
        }
        if not states:
            return {}
        found: dict[str, Any] = {"nvlinks": sum(map(bool, states.values()))}
        for name, (of_link, totals) in _NVLINK_FIELDS.items():
            counts = self._fields([(of_link, link) for link in states])
            # The sum of only some links would seem to grow when the others answer again.
            if None in counts:
                counts = self._fields(totals)
            found[name] = None if None in counts else sum(counts)
        return found

    def _top_clock_mhz(self) -> int | None:
        """None for a share of a card, whose load does not decide the card's clock and power."""
        mode = self._probe(pynvml.nvmlDeviceGetVirtualizationMode)
        if self._device is not self._card or mode == pynvml.NVML_GPU_VIRTUALIZATION_MODE_VGPU:
            return None
        return self._probe(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM) or None

    def _fabric_state(self) -> str | None:
        if not hasattr(pynvml, "nvmlDeviceGetGpuFabricInfo"):  # due to go with CUDA 14
            return None
        fabric = _FabricInfo()
        self._probe(pynvml.nvmlDeviceGetGpuFabricInfo, ctypes.pointer(fabric))
        state = _FABRIC_STATES.get(fabric.state)
        # The status means something only once the card has tried to join.
        if state != "ready" or fabric.status == pynvml.NVML_SUCCESS:
            return state
        has_none = fabric.status == pynvml.NVML_ERROR_NOT_SUPPORTED
        return None if has_none else f"NVML error {fabric.status}"

    def _sensor_error(self) -> str:
        errors = self._errors | self._inforom_errors
        return next((words for code, words in _SENSOR_ERRORS.items() if code in errors), "none")

    @functools.cached_property
    def _inforom_errors(self) -> set[int]:
        """Asked once, as it reads the card's flash memory. Many a sound card cannot answer."""
        try:
            pynvml.nvmlDeviceValidateInforom(self._card)
        except pynvml.NVMLError as error:
            return {error.value} & {pynvml.NVML_ERROR_CORRUPTED_INFOROM}
        return set()

    def _is_sram_worn(self) -> bool | None:
        if not hasattr(pynvml, "c_nvmlEccSramErrorStatus_v1_t"):  # bindings from before 12.550
            return None
        status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
        if self._ask(pynvml.nvmlDeviceGetSramEccErrorStatus, ctypes.pointer(status)) is None:
            return None
        return bool(status.bThresholdExceeded)

    def _recovery_action(self) -> str | None:
        try:
            pynvml.nvmlDeviceGetTemperature(self._card, pynvml.NVML_TEMPERATURE_GPU)
        except pynvml.NVMLError as error:
            if error.value == pynvml.NVML_ERROR_RESET_REQUIRED:  # such a card refuses any question
                return "gpu_reset"
        action = self._field(_RECOVERY_FIELD)
        return None if action is None else _RECOVERY_ACTIONS.get(action, f"action {action}")

    def _ask(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(self._card, *arguments)
        except pynvml.NVMLError as error:
            self._errors.add(error.value)
            return None

    def _probe(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Asks what a sound card may refuse with any error."""
        return _ask(function, self._card, *arguments)

    def _processes(self) -> dict[int, str | None]:
        # An MPS server holds the card for its clients, and does nothing while it has none.
        lists = (
            pynvml.nvmlDeviceGetComputeRunningProcesses,
            pynvml.nvmlDeviceGetMPSComputeRunningProcesses,
        )
        pids = (each.pid for listed in lists for each in _ask(listed, self._device) or ())
        names = {pid: _ask(pynvml.nvmlSystemGetProcessName, pid) for pid in pids}
        return {pid: name for pid, name in names.items() if _MPS_SERVER not in (name or "")}

    def _load_pct(self) -> int:
        load = _ask(pynvml.nvmlDeviceGetUtilizationRates, self._device)
        return int(load.gpu) if load else 0

    def _used_bytes(self) -> int:
        # The second version of this call leaves out what the driver reserves for itself.
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self._device, pynvml.nvmlMemory_v2)
        return int(memory.used) if memory else 0

    def _field(self, field: int) -> int | None:
        count: int | None = self._fields([field])[0]
        return count

    def _fields(self, fields: Sequence[int | tuple[int, int]]) -> list[Any]:
        """A count or None for each. A pair names a field and a link."""
        values = self._probe(pynvml.nvmlDeviceGetFieldValues, fields)
        return [_count(value) for value in values] if values else [None] * len(fields)

    def _xids(self) -> tuple[int, ...] | None:
        if self._events is None:
            return None
        found: list[int] = []
        while len(found) < 100 and (event := _ask(pynvml.nvmlEventSetWait_v2, self._events, 0)):
            found.append(event.eventData)
        return tuple(found)


def _count(field: Any) -> int | None:
    if field.nvmlReturn:
        return None
    wide = (pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG, pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG)
    count = int(field.value.ullVal if field.valueType in wide else field.value.uiVal)
    return count if count < 2**63 else None  # no column holds more, and no counter gets there


def _ask(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except pynvml.NVMLError:
        return None
