"""Whether the rules leave real, sound cards alone, and find one that loses half its PCIe lanes.

python benchmarks/cloud_cards.py CARDS_CSV [--mixes N]

The file has nvidia-smi's and nvbandwidth's readings of cloud GPUs (see docs/performance.md). Each
instance is a node. A fleet repeats its readings for two nights and is judged; on the third, one
card in each of several nodes has half its lanes.
"""

import argparse
import csv
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

import fleetbench
from fleetbench.aggregator.store import parquet
from fleetbench.aggregator.store.files import Store
from fleetbench.schemas.arrow import SCHEMA
from fleetbench.schemas.skus import Catalogue

MODELS = {"A100": "A100-.*", "L4": "L4", "L40S": "L40S", "A10": "A10G?", "T4": "T4G?"}
WORN = "gcp/a2-megagpu-16g/12"  # it has had 478 uncorrected errors, and is not counted as sound
# Our columns, and the file's. Its readings are idle, so the link's generation is its maximum.
NUMBERS = {
    "pcie_gen": "pcie_gen_max",
    "max_pcie_gen": "pcie_gen_max",
    "pcie_width": "pcie_width_current",
    "power_limit_w": "power_limit_w",
    "default_power_limit_w": "default_power_limit_w",
    "ecc_uncorrected_since_load": "ecc_volatile_uncorrected",
    "ecc_uncorrected_lifetime": "ecc_aggregate_uncorrected",
    "ecc_corrected_lifetime": "ecc_aggregate_corrected",
    "rows_remapped_for_corrected": "remapped_rows_corrected",
    "full_banks": "banks_without_spare",
}
FLAGS = {
    "ecc_enabled": "ecc_mode",
    "remap_pending": "remap_pending",
    "remap_failed": "remap_failed",
    "sram_threshold_exceeded": "sram_threshold_exceeded",
}
# A case's id and operation, and the file's rate. A copy within the card counts its bytes only once.
RATES = (
    ("host-copy-to-device", "host-copy", "h2d_gb_s", 1),
    ("host-copy-to-host", "host-copy", "d2h_gb_s", 1),
    ("memory", "memory", "device_local_gb_s", 2),
)
Card = dict[str, str]


def read_nodes(path: Path) -> dict[str, list[list[Card]]]:
    """Each model's nodes."""
    catalogue, nodes = Catalogue(), defaultdict(list)
    with path.open(newline="") as file:
        for card in csv.DictReader(file):
            node, sku = f"{card['cloud']}/{card['instance']}", catalogue.identify(card["name"]).name
            nodes[node].append(
                card | {"node": node, "sku": sku, "id": f"{node}/{card['gpu_index']}"}
            )
    return {
        model: [cards for cards in nodes.values() if re.fullmatch(skus, cards[0]["sku"])]
        for model, skus in MODELS.items()
    }


def results(card: Card, night: int, share_of_lanes: float) -> Iterator[dict]:
    at = datetime.now(UTC) - timedelta(days=2 - night)
    row = {name: round(float(card[own])) for name, own in NUMBERS.items() if card[own]}
    row |= {name: card[own] in ("Yes", "Enabled") for name, own in FLAGS.items() if card[own]}
    row |= {"schema_version": 1, "source": "fleetbench", "impl": "fleetbench", "status": "ok"}
    row |= {"run_id": f"{at:%Y%m%d}-000000-000000", "measured_at": at, "sku": card["sku"]}
    row |= {"node": card["node"], "device_id": card["id"], "pci_bus_id": card["gpu_index"]}
    row["pcie_width"] = int(row["pcie_width"] * share_of_lanes)
    yield row | {"case_id": "alu", "op": "alu"}
    for case_id, op, rate, factor in RATES:
        if card[rate]:
            share = share_of_lanes if op == "host-copy" else 1
            yield row | {
                "case_id": case_id,
                "op": op,
                "gb_per_s": float(card[rate]) * factor * share,
            }


def trial(nodes: list[list[Card]], rng: random.Random) -> Counter[str]:
    cards = [card for node in nodes for card in node]
    alone = [node for node in nodes if len(node) == 1]
    chosen = rng.sample(nodes, min(2, len(nodes))) + rng.sample(alone, min(1, len(alone)))
    narrowed = {rng.choice(node)["id"] for node in chosen}
    with tempfile.TemporaryDirectory() as folder:

        def judge(nights: range, halved: set[str]) -> list[dict]:
            rows = [
                row
                for night in nights
                for card in cards
                for row in results(card, night, 0.5 if card["id"] in halved else 1)
            ]
            table = pa.Table.from_pylist(rows, SCHEMA)
            Store(folder).create(f"results/{nights[0]}.parquet", parquet.encode(table))
            return list(fleetbench.findings(folder).rows)

        before, after = judge(range(2), set()), judge(range(2, 3), narrowed)

    def named(findings: list[dict], severity: str) -> set[str]:
        return {row["device_id"] for row in findings if row["severity"] == severity}

    sound = {card["id"] for card in cards} - {WORN}
    caught = named([row for row in after if "a PCIe link of x" in row["cause"]], "fail")
    return Counter(
        {
            "sound cards": len(sound),
            "failed": len(sound & (named(before, "fail") | named(after, "fail") - narrowed)),
            "warned": len(sound & (named(before, "warn") | named(after, "warn") - narrowed)),
            "lost half their lanes": len(narrowed),
            "of them alone in a node": len(narrowed & {node[0]["id"] for node in alone}),
            "caught": len(narrowed & caught),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cards", type=Path)
    parser.add_argument("--mixes", type=int, default=20)
    given, rng = parser.parse_args(), random.Random(0)
    models = read_nodes(given.cards)
    every = [node for nodes in models.values() for node in nodes]
    fleets = {model: [nodes] for model, nodes in models.items()} | {"All": [every]}
    mixes = [rng.sample(every, rng.randint(2, len(every) // 2)) for _ in range(given.mixes)]
    for name, trials in (fleets | {f"{given.mixes} random mixes": mixes}).items():
        totals: Counter[str] = Counter()
        for nodes in trials:
            totals.update(trial(nodes, rng))
        print(f"{name}: " + ", ".join(f"{count} {what}" for what, count in totals.items()))


if __name__ == "__main__":
    main()
