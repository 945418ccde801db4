"""Made-up logs, in the formats of several versions of nccl-tests and nvbandwidth."""

import itertools
import json
import random
import re
from datetime import UTC, datetime

import pytest

import fleetbench
from fleetbench.aggregator.importers import links
from fleetbench.aggregator.importers.base import Options
from fleetbench.aggregator.render.formats import Format, render
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.skus import Catalogue

WHEN = {"measured_at": "2026-03-01"}
OPTIONS = Options(Catalogue(), measured_at=datetime(2026, 3, 1, tzinfo=UTC))
H100 = "NVIDIA H100 80GB HBM3"
GIB = 2**30


def nccl(nodes=("a", "b"), gpus=2, rate=90.0, name="alltoall", first_gpu=0):
    ranks = itertools.product(nodes, range(first_gpu, first_gpu + gpus))
    lines = [
        f"# Collective test starting: {name}_perf",
        f"# nThread 1 nGpus 1 minBytes {GIB} maxBytes {5 * GIB} step: 2(factor) validation: 1",
        "# Using devices",
        *(
            f"#  Rank {rank:2} Group  0 Pid 77 on {node:>10} device {gpu:2} [0000:1{gpu}:00] {H100}"
            for rank, (node, gpu) in enumerate(ranks)
        ),
        "#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong",
        *(
            f"  {size * GIB}  64  float  none  -1  900.1  1.00  {each:.2f}  0  901  1  7.00  N/A"
            for size, each in ((1, 95), (2, 93), (4, rate))
        ),
        "# Out of bounds values : 0 OK",
        "# Avg bus bandwidth    : 50.5",
    ]
    return "\n".join(lines) + "\n"


def matrix(gpus, rate):
    cells = [[rate(row, column) for column in range(gpus)] for row in range(gpus)]
    return [
        [f"{cell:.2f}" if at != row and cell else "N/A" for at, cell in enumerate(own)]
        for row, own in enumerate(cells)
    ]


def nvbandwidth(node="a", gpus=4, rate=lambda *_: 370, card=H100, test="read"):
    lines = ["nvbandwidth Version: v0.7", "Driver Version: 570.1", "", node]
    lines += (f"Device {gpu}: {card} (00000000:1{gpu}:00)" for gpu in range(gpus))
    lines += [
        "",
        f"Running device_to_device_memcpy_{test}_ce.",
        "memcpy CE GPU(row) -> GPU(column)",
    ]
    lines.append("   ".join(map(str, range(gpus))))
    lines += (f" {row}   {'   '.join(cells)}" for row, cells in enumerate(matrix(gpus, rate)))
    return "\n".join([*lines, "", f"SUM device_to_device_memcpy_{test}_ce 4440.00\n"])


def as_json(*tests, gpus=2, **more):
    devices = [f"{gpu}: NVIDIA L4 (00000000:1{gpu}:00): (a)" for gpu in range(gpus)]
    log = {"GPU Device list": devices, "testcases": tests} | more
    return json.dumps({"nvbandwidth": log}, indent="\t")


def read(text, *names):
    """Each result's device, rate and these columns."""
    assert links.matches(text)
    return [
        (*next(iter(each.rates.items())), *map(each.columns.get, names))
        for each in links.read(text, "log", OPTIONS).measurements
    ]


def outcomes(text, *names):
    return {row[1:] for row in read(text, *names)}


def test_a_table_gives_each_rank_the_rate_of_its_largest_size():
    rows = read(nccl(gpus=1), "case_id", "link_bytes", "partner_ids", "partner_node", "sku")
    first, second, case = "a/pci:0000:10:00.0", "b/pci:0000:10:00.0", "all-to-all-4GiB-gpus2"
    assert rows == [
        (first, 90, case, 4 * GIB, [second], "b", "H100-SXM"),
        (second, 90, case, 4 * GIB, [first], "a", "H100-SXM"),
    ]


def each_line(prefix):
    return lambda text: re.sub("(?m)^", prefix, text)


@pytest.mark.parametrize(
    "change",
    [
        each_line("[1,0]<stdout>:"),
        each_line(" 0: "),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        each_line("2026-03-01T10:00:00.123456789Z "),
        lambda text: text.replace(" Group  0", "").replace(":00]", ":00.0]"),
        lambda text: re.sub(r"\[0000:(..):00\]", r"[0x\1]", text),
        lambda text: text.replace("  root", "").replace("  -1", ""),
        lambda text: text.replace("  none", "      "),
        lambda text: text.replace("#wrong", "error").replace("  0  901", "  2e-07  901"),
        lambda text: text.replace("N/A", "N/A  RING  SIMPLE  32").replace(" time", " cputime"),
        lambda text: text.replace("-1  900.1", "-1a:7:9 [0] NCCL INFO Launch mode\n  900.1"),
        lambda text: text[: text.index("# Out of")],
        lambda text: f"$ mpirun alltoall_perf\n{text}a: Test CUDA failure common.cu:9 'at exit'\n",
    ],
)
def test_other_versions_and_launchers_give_the_same_results(change):
    assert read(change(nccl()), "run_id") == read(nccl(), "run_id")


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        (("95.00  0", "95.00  1e+03"), "wrong", "values out of bounds, first at 1.0 GiB"),
        ((": 0 OK", ": 8 FAILED"), "wrong", "values out of bounds"),
        ((r"(?s)0\.00  0  901.*", ""), "timeout", "the log ends after 2.0 GiB"),
        ((rf"(?s)  {GIB}  64.*", ""), "timeout", "the log ends before its first size"),
        ((rf"(?s)  {GIB}  64.*", "b: Test NCCL failure 'x'"), "error", "Test NCCL failure 'x'"),
    ],
)
def test_a_failed_test_has_no_rate_and_the_size_that_was_due(change, status, reason):
    text = re.sub(*change, nccl())
    assert outcomes(text, "status", "reason", "link_bytes") == {(None, status, reason, 4 * GIB)}


@pytest.mark.parametrize(
    ("columns", "op"),
    [
        ("sum  -1  9.0  10.00  15.00  0  9.0  10.00  15.00  0", "all-reduce"),
        ("sum  -1  9.0  10.00  7.50  0  9.0  10.00  7.50  0", "reduce-scatter"),
        ("none  -1  9.0  10.00  7.50  0  9.0  10.00  7.50  0", "all-gather"),
        ("none  -1  9.0  10.00  7.50  0  9.0  10.00  7.50  N/A", "all-to-all"),
        ("sum  -1  9.0  10.00  10.00  0  9.0  10.00  10.00  N/A", "send-receive"),
        ("none  0  9.0  10.00  10.00  0  9.0  10.00  10.00  0", "broadcast"),
        ("sum  0  9.0  10.00  10.00  0  9.0  10.00  10.00  0", "reduce"),
    ],
)
def test_a_collective_that_is_not_named_is_told_by_its_columns(columns, op):
    text = re.sub("none  -1.*", columns, nccl().partition("\n")[2])
    assert {row[2] for row in read(text, "op")} == {op}


def test_cards_that_print_one_bus_or_one_index_stay_apart():
    text = re.sub(r"device  . \[.*\]", "device  0 [0x00]", nccl(["a"]))
    assert [row[0] for row in read(text)] == ["a/index:0", "a/index:1"]


def test_nccls_messages_give_each_nodes_transport():
    messages = (
        "a:1:2 [0] NCCL INFO Using network IB\nb:1:2 [0] NCCL INFO Using network Socket\n"
        "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA\n#  size"
    )
    rows = read(nccl(gpus=1).replace("#  size", messages), "link_kind", "gpu_direct")
    assert [row[2:] for row in rows] == [("network", True), ("socket", None)]


@pytest.mark.parametrize("log", [lambda node: nccl([node]), nvbandwidth])
def test_nodes_that_wrote_at_once_are_told_apart(log):
    outputs = (each_line(f"{node}: ")(log(node)).splitlines() for node in "ab")
    mixed = "\n".join(itertools.chain(*zip(*outputs, strict=True)))
    assert read(mixed, "status") == read(log("a") + log("b"), "status")


@pytest.mark.parametrize(("test", "path"), [("read", "13 11"), ("write", "11 13")])
def test_data_flows_to_the_rows_gpu_when_it_reads(test, path):
    text = nvbandwidth(rate=lambda *cell: 100 if cell == (1, 3) else 370, test=test)
    ((source, _, (target,)),) = (row for row in read(text, "partner_ids") if row[1] == 100)
    assert f"{source[11:13]} {target[11:13]}" == path


def test_a_bridge_is_told_from_pcie_by_its_rate():
    rates = {1: 270, 2: 20, 3: None}
    text = nvbandwidth(card="NVIDIA A100 80GB PCIe", rate=lambda a, b: rates.get(a ^ b))
    expected = {(270, "nvlink", "ok"), (20, "pcie", "ok"), (None, None, "unsupported")}
    assert outcomes(text, "link_kind", "status") == expected


def test_json_gives_host_copies_and_waived_peer_copies():
    host = {"name": "host_to_device_memcpy_ce", "bandwidth_matrix": [["12.5", "12.5"]]}
    waived = {"name": "device_to_device_memcpy_read_ce", "status": "Waived"}
    assert outcomes(f"a warning\n{as_json(host, waived)}\ndone", "case_id", "status") == {
        (12.5, "host-copy-to-device", "ok"),
        (None, "peer-copy-shift1", "unsupported"),
    }


def test_nvbandwidths_failures_are_kept():
    mismatch = " Invalid value when checking the pattern at 0x7f\n"
    begun = nvbandwidth().partition("memcpy CE")[0]
    running = {"name": "device_to_device_memcpy_read_ce", "status": "Running"}
    assert outcomes(begun, "status") == {(None, "pending")}
    assert outcomes(begun + "[CUDA_ERROR_UNKNOWN] in cuMemcpy", "status") == {(None, "error")}
    assert outcomes(begun + mismatch, "status") == {(None, "wrong")}
    assert outcomes(mismatch + as_json(running, error="ASSERT"), "status") == {(None, "wrong")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (nvbandwidth(node=""), "names no node; give --node NAME"),
        (nccl(["a"], gpus=1), "left out the test at line 1, as it has only one GPU"),
        (nccl(["a"], gpus=1).replace(": 0 OK", ": 1 FAILED"), "had wrong values, but"),
        (nccl().partition("#  size")[2], "lacks the list under `# Using devices`"),
        (as_json()[:-9], r"line \d+: broken JSON"),
        ('{"nvbandwidth": 1}', "not the JSON that nvbandwidth prints"),
    ],
)
def test_a_log_that_cannot_be_used_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("text", [nccl(), nvbandwidth(), as_json({"name": "a_b"})])
def test_a_damaged_log_is_read_or_refused_and_a_cut_one_gains_no_rate(text):
    rng = random.Random(0)

    def rates(damaged):
        try:
            contents = links.read(damaged, "log", OPTIONS)
        except InputError:
            return set()
        return {rate for each in contents.measurements for rate in each.rates.values()}

    for end in range(0, len(text), 3):
        assert rates(text[:end]) <= rates(text) | {None}
        at = rng.randrange(len(text))
        assert all(r is None or r > 0 for r in rates(text[:at] + text[at + rng.randint(1, 40) :]))


def test_many_logs_are_judged_together_and_a_second_import_adds_nothing(load):
    pairs = list(itertools.combinations("abcd", 2))
    logs = [nccl(pair, rate=40 if "c" in pair else 90, name="all_gather") for pair in pairs]
    logs[1] = logs[1].replace("  a device", "  A device")
    logs.append(
        "".join(
            nccl(p, 1, 20 if "d" in p and gpu else 45, first_gpu=gpu)
            for p in pairs
            for gpu in (0, 1)
        )
    )
    logs.append(nvbandwidth("e", rate=lambda *cell: 290 if 2 in cell else 370) + nvbandwidth("f"))
    added = load(*logs, **WHEN).added
    assert load(*reversed(logs), **WHEN).added == 0
    judged = fleetbench.findings(load.store)
    assert {(row["device_id"], row["cause_code"], row["action"]) for row in judged.rows} == {
        ("c/pci:0000:10:00.0", "node", "inspect"),
        ("c/pci:0000:11:00.0", "node", "inspect"),
        ("d/pci:0000:11:00.0", "nic", "inspect"),
        ("e/pci:0000:12:00.0", "gpu", "inspect"),
    }
    assert judged.counts.passing == 0
    assert "Only the links of 16 devices were tested, and no compute." in judged.notes

    exported = fleetbench.query("FROM results", load.store)
    load.store = load.store.with_name("copy")
    assert load(render(exported, exported.columns, Format.CSV)).added == added
    assert load.rows("DISTINCT len(partner_ids)") == [(1,), (3,)]


def test_a_log_needs_its_time(load):
    with pytest.raises(InputError, match="gives no time; give --measured-at"):
        load(nccl())
