"""Flags that several commands share. The API checks their values."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer

from fleetbench.aggregator.render.formats import Format
from fleetbench.jobs.options import Group, Option, RunOptions

_TYPE_OF_METAVAR = {None: bool, "N": int, "X": float}


def option(name: str, metavar: str | None, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, show_default=False, **more)


def flag(declared: Option[Any]) -> Any:
    return option(declared.flag, declared.metavar, declared.description)


Text = str | None
Texts = list[str] | None

_FORMATS = "table (the default), json, csv or markdown."
FormatOption = Annotated[Format, option("--format", "FORMAT", _FORMATS, case_sensitive=False)]
StoreOption = Annotated[Text, flag(RunOptions.store)]
MaxAgeOption = Annotated[str, flag(RunOptions.max_age)]
PeerByOption = Annotated[Texts, flag(RunOptions.peer_by)]

NodeOption = Annotated[Texts, flag(RunOptions.node)]
LabelOption = Annotated[Texts, flag(RunOptions.label)]
SkuOption = Annotated[Texts, flag(RunOptions.sku)]
GpuOption = Annotated[Texts, flag(RunOptions.gpu)]


def with_options(command: Callable[..., None], options: Iterable[Option[Any]]) -> Any:
    """Returns `command` with a flag for each option, which Typer passes to its `**keywords`."""
    *own, _keywords = inspect.signature(command).parameters.values()
    parameters = [*own, *map(_parameter, sorted(options, key=lambda o: list(Group).index(o.group)))]
    extended: Any = functools.wraps(command)(lambda **arguments: command(**arguments))
    extended.__signature__ = inspect.Signature(parameters)
    extended.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return extended


def _parameter(declared: Option[Any]) -> inspect.Parameter:
    kind: Any = _TYPE_OF_METAVAR.get(declared.metavar, str)
    kind = list[kind] if declared.repeatable else kind
    described = declared.flag, declared.metavar, declared.description
    annotation: Any = Annotated[kind | None, option(*described, rich_help_panel=declared.group)]
    return inspect.Parameter(
        declared.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
