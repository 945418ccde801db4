"""Lists the names that fleetbench offers to users' programs, by what they belong to.

A release promises those that its README and docs/ show. Keep that list for good:
`python -m tests.released.surface > tests/released/VERSION.txt`.
"""

import dataclasses
import importlib
import inspect
import os
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import fleetbench
from fleetbench.aggregator import user_query
from fleetbench.aggregator.database import Database
from fleetbench.aggregator.store.files import Store
from tests import standin
from tests.cli.reference import contexts

ROOT = Path(fleetbench.__file__).parents[1]
STORE = ROOT / "tests" / "aggregator" / "format-1-stand-in"
# What docs/architecture.md sends the author of an operation or a back end to.
PLUG_IN_MODULES = (
    "schemas.case",
    "schemas.parameters",
    "schemas.result",
    "agent.ops.base",
    "agent.backends.base",
)


def offered():
    """Such as {"view runs": ["run_id", "tag", ...]}. A name may have a detail after `=`."""
    found = defaultdict(dict)
    for part in (commands, python_names, run_keywords, work, views, metrics, variables, plug_ins):
        for subject, names in part():
            found[subject] |= dict.fromkeys(names)
    return {subject: list(names) for subject, names in found.items()}


def commands():
    for context in contexts():
        if not hasattr(context.command, "commands"):
            options = [p for p in context.command.params if p.param_type_name == "option"]
            flags = [
                flag + "=" * (not option.is_flag) for option in options for flag in option.opts
            ]
            yield f"command {context.command_path}", flags


def python_names():
    for name in fleetbench.__all__:
        value = getattr(fleetbench, name)
        if inspect.isclass(value):
            bases = [f"{base.__name__}=base" for base in value.__mro__[1:]]
            yield f"class {name}", bases + ["ok"] * ("ok" in _members(value))
        else:
            yield f"function {name}", _parameters(value)


def run_keywords():
    """These functions list their keywords when they are given an unknown one."""
    for name, arguments in {"submit": (), "run": (), "schedule": ("@daily",), "cases": ()}.items():
        yield f"function {name}", _known(getattr(fleetbench, name), *arguments, unheard_of=1)


def work():
    """A device's history continues only under the same case id."""
    yield "suites", _known(fleetbench.cases, "unheard_of")
    yield "operations", _known(fleetbench.cases, op="unheard_of")
    h100 = standin.environment("H100") | {"STANDIN_MEMORY": str(80 * 2**30)}
    with tempfile.TemporaryDirectory() as store, mock.patch.dict(os.environ, h100):
        (device,) = fleetbench.run(dry_run=True, store=store).devices
    yield "case ids of standard on an H100", [case.split()[0] for case in device["cases"]]


def views():
    with Database(Store(STORE)) as database:
        for view in _known(fleetbench.query, "FROM unheard_of", STORE):
            source = view + "(NULL, NULL)" * (view == "pairs")
            yield f"view {view}", user_query.select(database, f"FROM {source} LIMIT 0").columns


def metrics():
    for line in fleetbench.prometheus(STORE).splitlines():
        if name := re.match(r"(?:# TYPE )?(\w+)", line):
            yield f"metric {name[1]}", re.findall(r'(\w+)="', line)


def variables():
    folders = (folder for folder in (ROOT / "fleetbench").iterdir() if folder.is_dir())
    source = "".join(path.read_text() for folder in folders for path in folder.rglob("*.py"))
    yield "variables", sorted(set(re.findall(r"FLEETBENCH_[A-Z_]+", source)))


def plug_ins():
    for path in PLUG_IN_MODULES:
        module = importlib.import_module(f"fleetbench.{path}")
        for name, value in vars(module).items():
            if getattr(value, "__module__", None) == module.__name__:
                yield f"module {module.__name__}", [name]
                if name in ("Case", "Procedure"):
                    yield f"plug-in class {name}", _members(value)


def _parameters(function):
    """Each by name, and also with its place if it may be given without its name."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values(), 1):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{parameter.name}={place}"
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield parameter.name


def _members(kind):
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    names = {*fields, *dir(kind), *inspect.get_annotations(kind)}
    return sorted(name for name in names if not name.startswith("_"))


def _known(function, *arguments, **options):
    try:
        function(*arguments, **options)
    except fleetbench.InputError as error:
        return re.search(r"[Kk]nown: (.*)", str(error))[1].split(", ")
    raise AssertionError(f"{function.__name__} took a name that it cannot know")


def _words_of_code(*pages):
    text = "".join(page.read_text() for page in pages)
    code = " ".join(re.findall(r"^```.*?^```|`[^`\n]+`", text, re.DOTALL | re.MULTILINE))
    words = {*re.findall(r"[\w:-]*\w", code), *re.findall(r"\w+", code)}
    # A function's keywords follow the flags.
    return words | {word[2:].replace("-", "_") for word in words if word.startswith("--")}


if __name__ == "__main__":
    in_manual = _words_of_code(ROOT / "README.md", *ROOT.glob("docs/*.md"))
    for_plug_ins = _words_of_code(ROOT / "docs" / "architecture.md")
    for subject, names in offered().items():
        shown = for_plug_ins if subject.startswith(("module", "plug-in")) else in_manual
        print(f"{subject}:", *(name for name in names if name.partition("=")[0] in shown))
