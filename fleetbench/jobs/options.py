"""The options of `submit`, `run` and `schedule`, each declared once, in `RunOptions`.

A declaration gives the flag, the Python keyword and the entry in settings.json. `--help` imports
this module, so it must import nothing that is slow to load.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Any, Generic, Self, TypeVar, overload

from fleetbench.jobs.hours import parse_hours
from fleetbench.plumbing.errors import InputError, unknown
from fleetbench.plumbing.folders import DEFAULT_STORE
from fleetbench.plumbing.names import Location, Names, as_names
from fleetbench.plumbing.text import parse_duration
from fleetbench.schemas import ops
from fleetbench.schemas.share import Share, parse_share

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

DEFAULT_MAX_AGE = "7d"
DEFAULT_MAX_DRAINED = "5%"
GATE_DEADLINE = "60s"  # a first call compiles its kernels


class OnResume(Enum):
    """What a resumed run does with an option."""

    FIXED = auto()
    """It keeps the stored value. Giving the option again is an error."""
    INHERIT = auto()
    """It keeps the stored value, unless the option is given again."""
    RESET = auto()
    """It ignores the stored value. The option may be given again."""


class Group(StrEnum):
    """The headings of `--help`, in its order."""

    OTHER = "Options"
    DEVICES = "Which GPUs"
    WORK = "What to run"
    CLUSTER = "Cluster and timing"
    RESULTS = "Results and what follows"
    CASES = "Cases, in place of a suite's values"
    KERNELS = "Kernels"


@dataclass
class Option(Generic[T]):
    """An attribute of `RunOptions`. On an instance it reads as the parsed value."""

    metavar: str | None
    """The CLI reads N as an int, X as a float, and all else as text. None makes a switch."""
    help: str
    parse: Callable[[Any, str], T]
    """Gets the given value or the default, and the option's name for its errors."""
    default: str | int | None = None
    on_resume: OnResume = OnResume.FIXED
    repeatable: bool = False
    cluster_only: bool = False
    stored: bool = True
    """Whether a given value is written to `arguments` in settings.json."""
    group: Group = field(default=Group.OTHER, kw_only=True)
    name: str = field(default="", kw_only=True)

    def __set_name__(self, _: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, options: None, _: type) -> Self: ...
    @overload
    def __get__(self, options: "RunOptions", _: type) -> T: ...
    def __get__(self, options: "RunOptions | None", _: type) -> Self | T:
        if options is None:
            return self
        return self.parse(options.given.get(self.name, self.default), self.flag.removeprefix("--"))

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"

    @property
    def description(self) -> str:
        default = "" if self.default is None else f" Default: {self.default}."
        return self.help + default + (" Repeatable." if self.repeatable else "")


def _switch(value: object, _: str) -> bool:
    return bool(value)


def _text(value: str | None, _: str) -> str | None:
    return value


def _location(value: Location | None, _: str) -> Location | None:
    return value


def _names(value: Names, _: str) -> tuple[str, ...]:
    return as_names(value)


def _optional_share(value: object, name: str) -> Share | None:
    return None if value is None else parse_share(value, name)


def _optional_duration(value: object, name: str) -> float | None:
    return None if value is None else parse_duration(value, name)


def _deadline(value: object, name: str) -> float | None:
    if (seconds := _optional_duration(value, name)) == 0:
        raise InputError(f"{name} must be above 0 seconds")
    return seconds


def _tag(value: str | None, _: str) -> str | None:
    if value and not value.isprintable():
        raise InputError(f"the tag {value!r} holds a character that cannot be printed")
    return value or None


class RunOptions:
    """The options that one call was given. Durations read as seconds."""

    address = Option(
        "HOST:PORT",
        "The Ray cluster. Default: RAY_ADDRESS, else one on this machine, else a private one.",
        _text,
        on_resume=OnResume.INHERIT,
        cluster_only=True,
        group=Group.CLUSTER,
    )
    via = Option(
        "SCHEDULER",
        "Measure each node inside a short job or pod, as its turn comes: slurm or kubernetes.",
        _text,
        on_resume=OnResume.INHERIT,
        cluster_only=True,
        group=Group.CLUSTER,
    )
    # settings.json holds the choice of devices under `selection`, with each @FILE expanded.
    all_nodes = Option(
        None,
        "Every node of the cluster.",
        _switch,
        cluster_only=True,
        stored=False,
        group=Group.DEVICES,
    )
    node = Option(
        "NAMES",
        "Only these nodes: a list, a hostlist such as gpu[1-16], a glob, or @FILE.",
        _names,
        repeatable=True,
        cluster_only=True,
        stored=False,
        group=Group.DEVICES,
    )
    label = Option(
        "KEY=VALUE",
        "Only the nodes with this label. The value may be a hostlist or a glob.",
        _names,
        repeatable=True,
        cluster_only=True,
        stored=False,
        group=Group.DEVICES,
    )
    exclude = Option(
        "NAMES",
        "Not these nodes or GPUs, named as for --node and --gpu.",
        _names,
        repeatable=True,
        cluster_only=True,
        stored=False,
        group=Group.DEVICES,
    )
    sku = Option(
        "GLOB", "Only these SKUs.", _names, repeatable=True, stored=False, group=Group.DEVICES
    )
    gpu = Option(
        "GPUS",
        "Only these GPUs, by index, PCI address, id or its start.",
        _names,
        repeatable=True,
        stored=False,
        group=Group.DEVICES,
    )
    stale = Option(
        "TIME",
        "Only GPUs that have not passed within this, such as 7d.",
        _optional_duration,
        group=Group.DEVICES,
    )
    suspects = Option(
        None,
        "Only GPUs with a finding, and what drained nodes need for their return.",
        _switch,
        group=Group.DEVICES,
    )
    expect = Option(
        "FILE",
        "The expected fleet: a CSV of node, sku, gpus and labels.",
        _location,
        group=Group.DEVICES,
    )
    max_nodes = Option(
        "SHARE",
        "Nodes under load at once: N, N% or all. Default: 10% of those chosen, and at least 8.",
        _optional_share,
        on_resume=OnResume.INHERIT,
        cluster_only=True,
        group=Group.CLUSTER,
    )
    wheels = Option(
        "DIR",
        "Send these to the nodes; see `fleetbench wheels`. Default: FLEETBENCH_WHEELS.",
        _location,
        on_resume=OnResume.INHERIT,
        cluster_only=True,
        group=Group.CLUSTER,
    )
    resume = Option(
        "RUN",
        "Finish a run that was cut off: its id, its tag, or `latest`.",
        _text,
        on_resume=OnResume.RESET,
        group=Group.WORK,
    )
    tuning = Option(
        "FILE",
        "Kernel configurations, as `kernels tune` writes them.",
        _location,
        group=Group.KERNELS,
    )
    backend = Option(
        "NAME",
        "cuda, hip, sycl, cpu or a plug-in. Default: any with GPUs.",
        _text,
        group=Group.DEVICES,
    )
    skus = Option(
        "FILE", "A CSV file of more SKUs. Default: FLEETBENCH_SKUS.", _location, group=Group.RESULTS
    )
    wait = Option(
        "TIME",
        "How long to wait for GPUs that others hold.",
        parse_duration,
        default="60s",
        on_resume=OnResume.INHERIT,
        group=Group.CLUSTER,
    )
    timeout = Option(
        "TIME",
        "When a case counts as hung, plus an allowance for its size.",
        parse_duration,
        default="120s",
        on_resume=OnResume.INHERIT,
        group=Group.CLUSTER,
    )
    deadline = Option(
        "TIME",
        "End a run within this time, and leave the rest pending. Default with --via: 24h.",
        _deadline,
        on_resume=OnResume.RESET,
        group=Group.CLUSTER,
    )
    start_between = Option(
        "HH:MM-HH:MM",
        "Refuse to start at any other time, by this machine's clock.",
        parse_hours,
        on_resume=OnResume.RESET,
        group=Group.CLUSTER,
    )
    max_age = Option(
        "TIME",
        "A busy GPU is a finding unless verified within this time.",
        parse_duration,
        default=DEFAULT_MAX_AGE,
        on_resume=OnResume.INHERIT,
        group=Group.RESULTS,
    )
    peer_by = Option(
        "KEY",
        "Split peers by this label, or by power_limit. Default: FLEETBENCH_PEER_BY.",
        _names,
        on_resume=OnResume.INHERIT,
        repeatable=True,
        group=Group.RESULTS,
    )
    tag = Option("TEXT", "A name for the run.", _tag, group=Group.RESULTS)
    store = Option(
        "DIR_OR_URL",
        f"A folder or s3://BUCKET/PREFIX. Default: FLEETBENCH_STORE, or ./{DEFAULT_STORE}.",
        _location,
        on_resume=OnResume.RESET,
        group=Group.RESULTS,
    )
    html = Option(
        "FILE",
        "Refresh this page after the run.",
        _location,
        on_resume=OnResume.RESET,
        group=Group.RESULTS,
    )
    prometheus = Option(
        "FILE",
        "Refresh this file of metrics after the run.",
        _location,
        on_resume=OnResume.RESET,
        group=Group.RESULTS,
    )
    webhook = Option(
        "URL",
        "Post what is new, what recovered, and a failed run. Default: FLEETBENCH_WEBHOOK.",
        _text,
        on_resume=OnResume.RESET,
        stored=False,
        group=Group.RESULTS,  # the URL is a secret
    )
    drain = Option(
        "SCHEDULER",
        "Do as `fleetbench drain --via` does, after the run or each hold: slurm or kubernetes.",
        _text,
        on_resume=OnResume.RESET,
        group=Group.RESULTS,
    )
    max_drained = Option(
        "SHARE",
        "The most nodes that draining may hold out, as a share of the fleet or a count.",
        parse_share,
        default=DEFAULT_MAX_DRAINED,
        on_resume=OnResume.RESET,
        group=Group.RESULTS,
    )
    suite = Option(
        "NAME",
        "quick, standard (the default), burn, gate, llm, links, or a TOML file.",
        _location,
        group=Group.WORK,
    )

    def __init__(self, keywords: Mapping[str, Any], is_cluster: bool) -> None:
        """Refuses unknown keywords. Values are parsed when they are read, or by `check`."""
        self.is_cluster = is_cluster
        self._declared = declared(is_cluster)
        for name in keywords:
            if name not in self._declared:
                raise unknown("keyword", name, self._declared)
        self.given: dict[str, Any] = {
            name: list(value) if isinstance(value, Iterator) else value  # it is read many times
            for name, value in keywords.items()
            if value is not None
        }

    def check(self) -> None:
        """Raises InputError for the first bad value. `suite.cases` checks the case parameters."""
        for name in sorted(self.given.keys() - case_parameters().keys()):
            getattr(self, name)

    @property
    def case_keywords(self) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if name in case_parameters()}

    @property
    def names_operations(self) -> bool:
        return bool(self.given.get("op"))

    def to_store(self) -> dict[str, Any]:
        """The `arguments` of settings.json."""
        stored = {name: value for name, value in self.given.items() if self._declared[name].stored}
        return {"suite": None, **stored}

    def check_resumable(self) -> None:
        for name, value in self.given.items():
            if (option := self._declared[name]).on_resume is OnResume.FIXED and _is_set(value):
                keeps = "--resume keeps the run's own devices and work"
                raise InputError(f"{keeps}; leave out {option.flag}")

    def resumed_from(self, stored: Mapping[str, Any]) -> "RunOptions":
        """These options, and those that they inherit from the `arguments` of a stored run."""
        inherited = {
            name: stored[name]
            for name, option in self._declared.items()
            if name in stored and option.on_resume is not OnResume.RESET
        }
        given = {name: value for name, value in self.given.items() if _is_set(value)}
        return RunOptions(inherited | given, self.is_cluster)


def _is_set(value: object) -> bool:
    """A switch that is off and an empty list count as not given; the number 0 is given."""
    return value is not False and value not in ([], ())


def declared(is_cluster: bool) -> dict[str, Option[Any]]:
    """The options of `submit` and `schedule`, or else those of `run`, in the order of `--help`."""
    own = {name: value for name, value in vars(RunOptions).items() if isinstance(value, Option)}
    options = own | case_parameters()
    return {name: each for name, each in options.items() if is_cluster or not each.cluster_only}


def document_keywords(is_cluster: bool) -> Callable[[Function], Function]:
    """Lists the options in a function's docstring, for `help`."""

    def decorate(function: Function) -> Function:
        lines = [f"  {name}: {each.description}" for name, each in declared(is_cluster).items()]
        heading = (
            "Keywords follow the flags: `--max-age 2d` is `max_age='2d'`. To repeat, give a list."
        )
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", heading, *lines])
        return function

    return decorate


def case_parameters() -> dict[str, Option[Any]]:
    """The options that describe cases. Their values pass unparsed to `suite.cases`."""
    return {
        name: replace(
            plain(name, each.metavar, each.help, each.repeatable),
            group=Group.KERNELS if name in ("impl", "kernel_arch") else Group.CASES,
        )
        for name, each in ops.parameters().items()
    }


def plain(name: str, metavar: str | None, help: str, repeatable: bool = False) -> Option[Any]:
    """An option whose value is passed on as it was given."""
    return Option(metavar, help, _text, repeatable=repeatable, name=name)
