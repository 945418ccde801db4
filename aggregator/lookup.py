"""Finds the runs and the devices that a user names."""

from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import is_pruned, run_id_of
from fleetbench.aggregator.store.pruned import pruned_span
from fleetbench.plumbing.errors import InputError
from fleetbench.plumbing.text import abridge
from fleetbench.schemas.choices import Card

LATEST = "latest"


def find_runs(database: Database, name: str) -> list[str]:
    """The run with this id, the latest, or all with this tag, oldest first.

    An hourly reading of health would nearly always be the latest, so any other run comes first.
    """
    conditions = (
        "run_id = $name",
        "lower($name) = 'latest' AND place = (SELECT max(place) FROM loaded_runs)",
        "lower($name) = 'latest' AND place = (SELECT max(place) FROM run_order)",
        """run_id IN (SELECT run_id FROM results WHERE tag = $name)
           QUALIFY is_counted OR NOT bool_or(is_counted) OVER ()""",
    )
    for condition in conditions:
        sql = f"SELECT run_id FROM run_order WHERE {condition} ORDER BY place"
        if found := database.fetch(sql, name=name.encode(errors="replace").decode()):
            return [row["run_id"] for row in found]
    skipped = f" ({database.damaged[0]})" if database.damaged else ""
    if name.lower() == LATEST:
        raise InputError(f"the store holds no run{skipped}")
    raise InputError(f"no run has the id or tag {name!r}{skipped}; `fleetbench runs` lists them")


def find_run(database: Database, name: str) -> str:
    """The last of the runs with this name."""
    return find_runs(database, name)[-1]


def pruned_among(database: Database, run_ids: list[str]) -> list[str]:
    """Those that have lost results to `prune`, or whose verdict rested on lost results."""
    pruned = {run_id_of(name) for name in database.files if is_pruned(name)}
    if span := pruned_span(database.store, database.files):
        sql = "SELECT run_id FROM run_order WHERE started_at >= $first AND started_at < $cut_off"
        pruned |= {row["run_id"] for row in database.fetch(sql, **span._asdict())}
    return [run_id for run_id in run_ids if run_id in pruned]


def whole_runs(database: Database, name: str) -> list[str]:
    """As `find_runs`, for a verdict on those very runs, which needs all of their results."""
    run_ids = find_runs(database, name)
    if pruned := pruned_among(database, run_ids):
        raise was_pruned(pruned[-1])
    return run_ids


def was_pruned(run_id: str) -> InputError:
    return InputError(
        f"run {run_id} was pruned, so its verdict can no longer be given; name a later run by its "
        "id, or see what is left of it with `fleetbench query`"
    )


def stored_cards(database: Database) -> list[Card]:
    """The store holds no index, so a node's GPUs are counted as nvidia-smi does, by address."""
    rows = database.fetch(
        """SELECT node, device_id, [sku] AS skus, pci_bus_id, labels,
               if(is_placed, dense_rank() OVER on_node - 1, NULL) AS slot
           FROM (SELECT *, state <> 'retired' AND pci_bus_id NOT NULL AS is_placed
                 FROM device_status LEFT JOIN device_labels USING (device_id))
           WINDOW on_node AS (PARTITION BY node, is_placed ORDER BY pci_bus_id)
           ORDER BY node, pci_bus_id, device_id"""
    )
    return [Card(**row) for row in rows]


def find_device(database: Database, name: str) -> str:
    """By its id, its serial, `NODE/PCI-ADDRESS`, `NODE/INDEX`, or the start of its id."""
    name = name.strip().encode(errors="replace").decode()
    if "/" in name:
        cards = (card for card in stored_cards(database) if card.slot is not None)
        placed = [card for card in cards if name.casefold() in map(str.casefold, card.aliases)]
        if len(placed) == 1:
            return placed[0].device_id
    conditions = (
        "device_status WHERE lower($name) IN (lower(device_id), lower(node || '/' || pci_bus_id))",
        """device_status WHERE starts_with(lower(device_id), lower($name))
               OR starts_with(lower(device_id), 'gpu-' || lower($name)) OR node = $name""",
        "results WHERE serial = $name",
    )
    for condition in conditions if name else ():
        rows = database.fetch(f"SELECT DISTINCT device_id FROM {condition} ORDER BY 1", name=name)
        ids = [str(row["device_id"]) for row in rows]
        if len(ids) == 1:
            return ids[0]
        if ids:
            raise InputError(f"{name!r} fits {len(ids):,} devices: {abridge(ids, 8)}")
    raise InputError(f"the store knows no device {name!r}; the view `devices` lists them")
