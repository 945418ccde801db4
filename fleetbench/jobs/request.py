"""A run's options with their files read, all checked before Ray starts or anything is written."""

import secrets
from dataclasses import dataclass, field
from pathlib import Path

from fleetbench.agent.executor import Options
from fleetbench.agent.ops import procedure_of
from fleetbench.agent.selection import Selection
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store, open_store
from fleetbench.jobs import fleet
from fleetbench.jobs.expected_inventory import Expectation, read_expectation
from fleetbench.jobs.options import RunOptions
from fleetbench.kernels import architectures
from fleetbench.kernels.kernel import Tuning
from fleetbench.kernels.tuning import read_tuning
from fleetbench.schemas.case import DRAWN_SEEDS, Case
from fleetbench.schemas.skus import Catalogue, load_catalogue
from fleetbench.schemas.suite import seeded_cases

# Measuring stops this long before the deadline, which leaves time to stop Ray, store and report.
_MIN_RESERVE_S, _MAX_RESERVE_S, _RESERVED_SHARE = 10.0, 60.0, 0.1
_LONGEST_HELD_RUN_S = 24 * 3600.0  # the judge trusts no time later than this in a run


@dataclass(frozen=True)
class Request:
    options: RunOptions
    cases: tuple[Case, ...]
    selection: Selection
    catalogue: Catalogue
    execution: Options
    """The part that the executor needs, and sends to the nodes."""
    store: Store
    expectation: Expectation = field(default_factory=dict, hash=False)

    def database(self) -> Database:
        return Database(self.store, self.options.max_age, self.options.peer_by)


def new_request(options: RunOptions, started_at: float) -> Request:
    all_nodes = options.all_nodes or options.suspects or not options.is_cluster
    tuning = {} if options.tuning is None else read_tuning(Path(options.tuning))
    expect, seed = options.expect, secrets.choice(DRAWN_SEEDS)
    catalogue = load_catalogue(options.skus)
    return Request(
        options,
        selection=fleet.select(
            all_nodes, options.node, options.exclude, options.sku, options.gpu, options.label
        ),
        cases=tuple(map(_check_case, seeded_cases(seed, options.suite, options.case_keywords))),
        catalogue=catalogue,
        execution=execution(options, tuning, started_at),
        store=open_store(options.store),
        expectation={}
        if expect is None
        else read_expectation(Path(expect).expanduser(), catalogue),
    )


def execution(options: RunOptions, tuning: Tuning, started_at: float) -> Options:
    stop_at = None
    if seconds := options.deadline or (options.via and _LONGEST_HELD_RUN_S):
        reserve_s = min(max(_RESERVED_SHARE * seconds, _MIN_RESERVE_S), _MAX_RESERVE_S)
        stop_at = started_at + max(seconds - reserve_s, seconds / 2)
    return Options(options.wait, options.timeout, tuning, deadline_at=stop_at)


def _check_case(case: Case) -> Case:
    """Refuses now what no device can run. Planning would too, but only after Ray has started."""
    if case.kernel_arch is not None:
        architectures.named(case.kernel_arch)
    procedure_of(case).check_plan(case)
    return case
