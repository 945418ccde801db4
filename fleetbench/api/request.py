"""What a run was asked to do, checked in full before Ray starts or a file is written."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from fleetbench.agent.executor import Options
from fleetbench.agent.measure.problems import check_range
from fleetbench.agent.selection import Selection
from fleetbench.aggregator.store import Store
from fleetbench.api import defaults, fleet
from fleetbench.api.reading import Location, open_store
from fleetbench.kernels import architectures
from fleetbench.kernels.tuning import read_tuning
from fleetbench.schemas.case import Case
from fleetbench.schemas.catalogue import Catalogue
from fleetbench.schemas.errors import InputError, unknown
from fleetbench.schemas.suite import cases
from fleetbench.schemas.text import parse_duration

Duration = str | float


class Work(TypedDict, total=False):
    """The keys of a suite file. A list of values gives a case for each."""

    op: str | list[str] | None
    dtype: str | list[str] | None
    pipe: str | list[str] | None
    shape: str | list[str] | None
    batch: int | list[int] | None
    layout: str | list[str] | None
    alpha: float | list[float] | None
    beta: float | list[float] | None
    elements: int | list[int] | None
    iterations: int | list[int] | None
    duration: Duration | list[Duration] | None
    impl: str | list[str] | None
    kernel_arch: str | list[str] | None
    seed: int | list[int] | None


class Keywords(Work, total=False):
    """What `submit` and `run` both take. Each is the flag of the same name."""

    backend: str | None
    tuning: Location | None
    skus: Location | None
    wait: Duration | None
    timeout: Duration | None
    max_age: Duration | None
    tag: str | None
    store: Location | None


@dataclass(frozen=True)
class Request:
    cases: tuple[Case, ...]
    selection: Selection
    catalogue: Catalogue
    backend: str | None
    options: Options
    max_age_s: float
    tag: str | None
    store: Store
    given: Mapping[str, object] = field(hash=False)
    """The arguments as they came, for the run's record."""


def check(suite: Location | None, selection: Selection, keywords: Keywords) -> Request:
    for name in keywords:
        if name not in Keywords.__annotations__:
            raise unknown("keyword", name, Keywords.__annotations__)
    given = {name: value for name, value in keywords.items() if value is not None}
    work = {name: value for name, value in given.items() if name in Work.__annotations__}
    return Request(
        cases=tuple(map(_check_case, cases(suite, **work))),
        selection=selection,
        catalogue=fleet.load_catalogue(keywords.get("skus")),
        backend=keywords.get("backend"),
        options=_options(keywords),
        max_age_s=parse_duration(given.get("max_age", defaults.MAX_AGE), "max-age"),
        tag=_check_tag(keywords.get("tag")),
        store=open_store(keywords.get("store")),
        given={"suite": suite, **given},
    )


def _check_case(case: Case) -> Case:
    """What planning would refuse whatever the device, and only after Ray had started."""
    if case.kernel_arch is not None:
        architectures.named(case.kernel_arch)
    if case.shape:
        check_range(case)
    return case


def _options(keywords: Keywords) -> Options:
    options = Options()
    if (wait := keywords.get("wait")) is not None:
        options = dataclasses.replace(options, wait_s=parse_duration(wait, "wait"))
    if (timeout := keywords.get("timeout")) is not None:
        options = dataclasses.replace(options, timeout_s=parse_duration(timeout, "timeout"))
    if (tuning := keywords.get("tuning")) is not None:
        options = dataclasses.replace(options, tuning=read_tuning(Path(tuning)))
    return options


def _check_tag(tag: str | None) -> str | None:
    if tag and not tag.isprintable():
        raise InputError(f"the tag {tag!r} holds a character that cannot be printed")
    return tag or None
