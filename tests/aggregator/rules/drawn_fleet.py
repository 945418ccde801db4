"""A fleet whose nights are drawn from a seed: every status, health event, decision and gap."""

import random
from datetime import timedelta

import fleetbench
from tests.aggregator.history import History, day

DEVICES, CASES, NIGHTS = 64, ("bf16", "fp64", "memory"), range(44, 80)
LAST_NIGHTS = NIGHTS[-3:]
SOUND = {
    "pcie_gen": 5, "pcie_width": 16, "nvlinks": 12, "remap_pending": False, "ecc_enabled": True,
    "default_power_limit_w": 700.0, "logged_xids": [], "pcie_replays": 0, "window_s": 2.0,
    "ecc_uncorrected_lifetime": 0,
}  # fmt: skip
UNREADABLE = dict.fromkeys((*SOUND, "power_limit_w", "throttle_reasons", "ecc_uncorrected"))
NO_ANSWER = [
    UNREADABLE | {"status": "busy"},
    UNREADABLE | {"status": "pending"},
    UNREADABLE | {"status": "lost", "reason_code": "node_gone"},
    None,  # left out of the run
]
TROUBLES = [
    *NO_ANSWER,
    UNREADABLE,
    UNREADABLE | {"status": "lost", "reason_code": "device_gone"},
    UNREADABLE | {"status": "lost", "reason_code": "unkillable"},
    UNREADABLE | {"status": "error", "reason_code": "driver"},
    *({"status": status} for status in ("wrong", "timeout", "error", "unsupported")),
    {"status": "wrong", "borrowed": True, "case_id": "borrowed"},
    {"output_digest": "odd"},
    *({"speed": speed} for speed in (0.5, 0.9, 0.97, 0.985, 1.1)),
    {"speed": 0.9, "first_rate": 90.0},
    {"speed": 0.9, "temperature_c": 85.0, "clock_mhz": 1200.0},
    {"speed": 0.85, "power_limit_w": 400.0},
    {"speed": 0.96, "driver_version": "580"},
    {"speed": 0.95, "kernel_id": "k2"},
    {"speed": 0.97, "pci_bus_id": "moved"},
    *({"xids": [xid]} for xid in (13, 63, 79)),
    {"logged_xids": [119]},
    {"ecc_uncorrected": 1},
    {"ecc_uncorrected_lifetime": 2},
    {"remap_pending": True},
    {"throttle_reasons": ["hw_power_brake"]},
    {"pcie_width": 8},
    {"nvlinks": 6},
    {"pcie_replays": 99},
    {"is_swapped": True},
]


def _is_lasting(trouble):
    return bool(trouble) and ("is_swapped" in trouble or "pci_bus_id" in trouble)


class DrawnFleet:
    def __init__(self, folder, seed, has_a_run_for_each_node=False):
        self.store, self._past = folder, History(folder, noise=0.003)
        self._rng, self._is_split = random.Random(seed), has_a_run_for_each_node
        self._fates = [
            [self._draw_trouble() for _ in range(self._rng.choice((0, 1, 1, 2, 3)))]
            for _ in range(DEVICES)
        ]

    def live(self):
        """All nights, with decisions after two of them."""
        for night in NIGHTS:
            for device in range(DEVICES):
                for case in CASES:
                    self._add(device, night, case, self._troubles(device, night, case))
            if night in (NIGHTS[12], NIGHTS[-6]):
                self._decide()
        self._past.save()
        return self

    def add_a_night_with_no_answer(self, night):
        for device in range(DEVICES):
            for case in CASES:
                lasting = filter(_is_lasting, self._troubles(device, night, case))
                self._add(device, night, case, [*lasting, self._rng.choice(NO_ANSWER)])
        self._past.save()

    def _draw_trouble(self):
        rng, start = self._rng, self._rng.choice(NIGHTS)
        trouble = rng.choice(TROUBLES)
        spells = [[start], range(start, start + 4), range(start, 99), range(start, 99, 3)]
        if _is_lasting(trouble):
            return trouble, spells[2], CASES
        return trouble, rng.choice(spells), rng.choice([CASES, CASES[:1]])

    def _troubles(self, device, night, case):
        return [t for t, nights, cases in self._fates[device] if night in nights and case in cases]

    def _add(self, device, night, case, troubles):
        if None in troubles:
            return
        row = SOUND | {"case_id": case, "op": "memory" if case == "memory" else "gemm"}
        row |= {"pci_bus_id": f"0000:0{device % 4}:00.0", "input_digest": str(night)}
        row["tag"] = "lately" if night in LAST_NIGHTS else None
        for trouble in troubles:
            row |= trouble
        if row.pop("is_swapped", False):
            row["device_id"] = f"GPU-{device}y"
        if row["pci_bus_id"] == "moved":
            row["pci_bus_id"] = f"0000:9{device % 4}:00.0"
        if self._is_split:
            row["run_id"] = f"{day(night) + timedelta(seconds=device // 4):%Y%m%d-%H%M%S}-000000"
        self._past.add(device, night, 100 * row.pop("speed", 1), **row)

    def _decide(self):
        found = fleetbench.findings(self._past.save()).rows
        own = {row["device_id"] for row in found if row["kind"] not in ("fleet", "missing")}
        lots = random.Random(self._rng.random())
        if accepted := lots.sample(sorted(own), len(own) // 3):
            fleetbench.accept(accepted, store=self.store)
        present = fleetbench.query("FROM device_status WHERE state <> 'retired'", self.store)
        retired = lots.choice(sorted(row["device_id"] for row in present))
        fleetbench.retire(retired, store=self.store)
