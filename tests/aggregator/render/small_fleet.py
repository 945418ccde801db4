"""A small made-up fleet with no racks, in which each node has one story."""

from tests.aggregator import link_fleet
from tests.aggregator.history import History

HOSTILE = "</script><img src=x onerror=alert(1)><!--$data'\""
NODES = ("sound", "left-out", "busy", "overdue", "lost", "lone", "long", HOSTILE)
CASES = [f"gemm-{name}" for name in "abcd"]
# Memory limits it to under a tenth of the card's peak.
NARROW = {
    "case_id": "gemm-bf16-6144x16x4096-tn", "m": 6144, "n": 16, "k": 4096, "acc_dtype": "fp32",
    "layout": "tn", "pct_of_peak": 4.7,
}  # fmt: skip
# To six digits it is 100.150, and that would be shown as 100.2.
NEAR_A_TIE = 100.14999


def write_fleet(folder):
    past = History(folder, noise=0)

    def add(node, nights, rate=NEAR_A_TIE, gpus=range(2), **columns):
        for gpu in gpus:
            card = {"node": node, "sku": "H100-SXM", "pci_bus_id": f"0000:{gpu + 1}8:00.0"}
            past.add(2 * NODES.index(node) + gpu, nights, rate, **card | columns)

    for case in CASES:
        for node in ("sound", "busy", "lost", HOSTILE):
            add(node, range(74, 81), case_id=case)
        add("left-out", range(74, 77), case_id=case)
        add("overdue", range(60, 63), case_id=case)
        add("lost", 80, case_id=case, status="lost", reason="the node has left")
    for case in CASES[1:]:
        add("busy", 80, gpus=[0], case_id=case, status="busy", reason="a job began")
    for node in ("left-out", "overdue"):
        add(node, 80, None, case_id="health", op="health", dtype=None)
    add("sound", 80, 46.5, **NARROW)
    add("lone", 80, gpus=[0], sku="Lone")
    add("long", range(-19, 81), case_id=CASES[0])
    add("long", range(79, 81), 80.0, gpus=[0], case_id=CASES[0])
    add("long", 1, gpus=[0], case_id=CASES[0], status="timeout")
    past.add(99, 80, status="error", node=None, sku=None)
    add(HOSTILE, 80, gpus=[0], case_id=CASES[1], status="wrong", reason=HOSTILE, serial=HOSTILE)
    return past.save()


def add_links(folder):
    """Four more nodes of four. GPU 2 of the second has slow links."""
    fleet = link_fleet.LinkFleet("linked", nodes=4, gpus=4).on(80).compute()
    fleet.copies(link_fleet.bad_gpu(1, 2), rounds=(1, 2)).reduces().pairs()
    return link_fleet.save(folder, fleet)
