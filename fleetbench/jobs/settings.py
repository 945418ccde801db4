"""A run's settings.json: what is needed to resume the run, or to plan for a device it measured."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import fleetbench
from fleetbench.aggregator.store.files import Store
from fleetbench.aggregator.store.writer import read_settings
from fleetbench.jobs.expected_inventory import Cards, Expectation, Expected
from fleetbench.jobs.request import Request
from fleetbench.kernels.kernel import Tuning
from fleetbench.kernels.tuning import format_tuning, parse_tuning, read_tuning
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas import ops
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.links import LinkCase
from fleetbench.schemas.plan import Plan, Target
from fleetbench.schemas.skus import Sku

Settings = Mapping[str, Any]


def record(request: Request, where: str, nodes: Sequence[Node], plan: Plan) -> Settings:
    execution = request.execution
    planned = {target.node.name.casefold() for target in plan}
    cases = request.cases
    if request.options.suspects:  # each has cases of its own
        own = (case for target in plan for case in target.cases)
        cases = tuple(dict.fromkeys(c.at(None) if isinstance(c, LinkCase) else c for c in own))
    return {
        "fleetbench_version": fleetbench.__version__,
        "executor": where,
        "arguments": request.options.to_store(),
        "selection": dataclasses.asdict(request.selection),
        "wait_s": execution.wait_s,
        "timeout_s": execution.timeout_s,
        "max_nodes": execution.max_nodes,
        "tuning": format_tuning(execution.tuning) if execution.tuning else None,
        "cases": [ops.to_json(case) for case in cases],
        **models(plan),
        "nodes": sorted({node.name for node in nodes if node.devices}),
        "order": {
            expected.node: [[cards.count, cards.sku] for cards in expected.cards]
            for name, expected in request.expectation.items()
            if name in planned
        },
        "file_labels": {t.node.name: t.node.file_labels for t in plan if t.node.file_labels},
    }


def reader(store: Store) -> Callable[..., Settings]:
    """Gives a run's settings, or those that it added for a SKU, and reads each file once."""

    @functools.cache
    def read(run_id: str, subject: str | None = None) -> Settings:
        with contextlib.suppress(RunError):  # an import has none, and reports name a damaged file
            return read_settings(store, run_id, subject)
        return {}

    return read


def order(settings: Settings) -> Expectation:
    """The GPUs that `--expect` asked of the run's nodes. Its other columns are in the labels."""
    return {
        node.casefold(): Expected(node, [Cards(*cards) for cards in lines])
        for node, lines in settings.get("order", {}).items()
    }


def file_labels(settings: Settings, node: str) -> Sequence[str] | None:
    """The keys of the node's labels that an --expect file gave. Older settings do not say."""
    return settings["file_labels"].get(node, ()) if "file_labels" in settings else None


def models(targets: Sequence[Target]) -> Settings:
    """What planning needs of each SKU, from a working card if there is one."""
    by_health = sorted(targets, key=lambda target: not target.device.fault)
    return {"skus": {t.sku.name: _model(t) for t in by_health if t.sku and t.device.backend}}


def tuning(settings: Settings) -> Tuning:
    if text := settings.get("tuning"):
        return parse_tuning(text, "the stored tuning")
    if "tuning" not in settings and (name := settings["arguments"].get("tuning")):
        return read_tuning(Path(name))  # older settings hold only the file's name
    return {}


def sku(settings: Settings, name: str) -> Sku | None:
    model = settings.get("skus", {}).get(name)
    return Sku(name, model["peaks"]) if model else None


def device(settings: Settings, sku_name: str) -> Device | None:
    """A card of this SKU, with only the fields that planning needs."""
    if not (model := settings.get("skus", {}).get(sku_name)):
        return None
    pairs = (ability.split() for ability in model["abilities"])
    abilities = frozenset((DType(dtype), Pipe(pipe)) for dtype, pipe in pairs)
    return Device(index=0, abilities=abilities, **model["device"])


def _model(target: Target) -> dict[str, object]:
    names = ("backend", "name", "vendor", "arch", "memory_bytes", "own_impl", "vendor_impl")
    return {
        "device": {name: getattr(target.device, name) for name in names},
        "abilities": sorted(f"{dtype} {pipe}" for dtype, pipe in target.device.abilities),
        "peaks": dict(target.sku.peaks) if target.sku else {},
    }
