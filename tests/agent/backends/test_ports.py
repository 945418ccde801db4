"""Ports in a made-up /sys, laid out as Linux does it."""

import pytest

from fleetbench.agent.backends import ports
from fleetbench.agent.backends.cuda.nvml import NvmlMonitor
from fleetbench.schemas.result import Telemetry

COUNTERS = {
    "link_downed": 2,
    "local_link_integrity_errors": 3,
    "excessive_buffer_overrun_errors": 4,
    "symbol_error": 65535,
}


class Sys:
    def __init__(self, root):
        self.root = root

    def gpu(self, path, numa=0):
        slot = self._slot(path, numa)
        self._write(slot / "device", "0x2330")
        self._link(slot / "driver", self.root / "sys/bus/pci/drivers/nvidia")
        self._link(self.root / "sys/bus/pci/drivers/nvidia" / slot.name, slot)

    def adapter(self, name, path, numa=0, state="4: ACTIVE", rate="400 Gb/sec (4X NDR)"):
        slot = self._slot(path, numa)
        own = slot / "infiniband" / name
        files = {"state": state, "rate": rate} | {f"counters/{k}": v for k, v in COUNTERS.items()}
        for file, text in files.items():
            self._write(own / "ports/1" / file, text)
        self._link(own / "device", slot)
        self._link(self.root / "sys/class/infiniband" / name, own)
        return slot

    def _slot(self, path, numa):
        slot = self.root / "sys/devices" / path
        self._write(slot / "numa_node", numa)
        self._link(self.root / "sys/bus/pci/devices" / slot.name, slot)
        return slot

    def _write(self, file, text):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def _link(self, link, target):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


@pytest.fixture
def sys(machine, tmp_path, monkeypatch):
    monkeypatch.setattr(ports, "is_starting_up", lambda: False)
    made = Sys(tmp_path)
    made.gpu("pci0000:30/0000:31:00.0/0000:3b:00.0")
    made.gpu("pci0000:30/0000:32:00.0/0000:3c:00.0")
    return made


def read(bus):
    return ports.with_ports(Telemetry(), f"0000:{bus}:00.0")


def test_a_cards_health_has_the_ports_behind_its_switch_and_a_dead_one_has_no_rate(sys, machine):
    sys.adapter("mlx5_0", "pci0000:30/0000:32:00.0/0000:3d:00.0", rate="2.5 Gb/sec (1X SDR)")
    sys.adapter("mlx5_1", "pci0000:30/0000:31:00.0/0000:3a:00.0")
    down = sys.adapter("mlx5_2", "pci0000:30/0000:31:00.0/0000:3a:00.1", state="1: DOWN", rate="10")
    (down / "infiniband/mlx5_2/ports/1/counters/link_downed").unlink()
    health = NvmlMonitor(machine.add()["UUID"], int).health()
    assert (health.ports, health.port_gbps) == (("mlx5_1/1", "mlx5_2/1"), (400, 0))
    assert (health.port_downs, health.port_errors) == ((2, None), (7, 7))
    assert health.port_symbol_errors == (65535, 65535)
    assert (read("3c").ports, read("3c").port_gbps) == (("mlx5_0/1",), (2.5,))


def test_a_port_as_near_to_several_gpus_belongs_to_one(sys):
    assert read("3b") == Telemetry()
    sys.adapter("mlx5_0", "pci0000:40/0000:41:00.0")
    assert (read("3b").ports, read("3c").ports) == (("mlx5_0/1",), ())


def test_ports_that_carry_no_gpus_traffic_are_left_out(sys, tmp_path):
    sys.adapter("other_socket", "pci0000:80/0000:81:00.0", numa=1)
    (sys.adapter("virtual", "pci0000:40/0000:41:00.2") / "physfn").mkdir()
    (sys.adapter("bonded", "pci0000:40/0000:42:00.0") / "net/eth0").mkdir(parents=True)
    (sys.adapter("roce", "pci0000:40/0000:43:00.0") / "net/eth1").mkdir(parents=True)
    (tmp_path / "sys/class/net/bond0/lower_eth0").mkdir(parents=True)
    (tmp_path / "sys/class/infiniband/rxe0/ports/1").mkdir(parents=True)
    (tmp_path / "proc/net").mkdir(parents=True)
    (tmp_path / "proc/net/route").write_text(
        "Iface\tDestination\tGateway\neth1\t0000A8C0\t00000000\nbond0\t00000000\t0100000A\n"
    )
    assert read("3b").ports == ("roce/1",)


def test_a_port_is_not_down_while_its_machine_boots(sys, monkeypatch):
    sys.adapter("mlx5_0", "pci0000:40/0000:41:00.0", state="2: INIT")
    assert read("3b").port_gbps == (0,)
    monkeypatch.setattr(ports, "is_starting_up", lambda: True)
    assert read("3b") == Telemetry()
