"""`gate` and `drain`."""

from typing import TYPE_CHECKING, Annotated

import typer

import fleetbench
from fleetbench.aggregator.render.formats import Format, Row
from fleetbench.aggregator.render.text import Line, Tone, printable, table_lines, wrap
from fleetbench.cli.options import (
    FormatOption,
    GpuOption,
    PeerByOption,
    StoreOption,
    Text,
    flag,
    option,
)
from fleetbench.cli.output import FINDING, exit_if_damaged, print_lines, print_rows, say
from fleetbench.jobs.options import DEFAULT_MAX_AGE, DEFAULT_MAX_DRAINED, GATE_DEADLINE, RunOptions
from fleetbench.plumbing.errors import InputError, RunError
from fleetbench.plumbing.text import parse_duration, plural

if TYPE_CHECKING:
    from fleetbench.schedulers.steps import Drained


def gate(
    expect: Annotated[
        Text, option("--expect", "N_OR_FILE", "How many GPUs there must be, or the fleet's CSV.")
    ] = None,
    gpu: GpuOption = None,
    deadline: Annotated[
        str, option("--deadline", "TIME", f"End within this time. Default: {GATE_DEADLINE}.")
    ] = GATE_DEADLINE,
    wait: Annotated[
        str, option("--wait", "TIME", "How long to wait for a busy GPU. Default: not at all.")
    ] = "0",
    backend: Annotated[Text, option("--backend", "NAME", "cuda, hip, sycl or a plug-in.")] = None,
    skus: Annotated[Text, flag(RunOptions.skus)] = None,
    store: Annotated[
        Text, option("--store", "DIR_OR_URL", "Heed what was accepted here, and add a failure.")
    ] = None,
    send: Annotated[
        bool, option("--send", None, "Test nothing; send --store the failures that it has missed.")
    ] = False,
    format: FormatOption = Format.TABLE,
) -> None:
    """Check in seconds that this machine's GPUs are fit for a job.

    It prints a line for each fault. Any fault, no GPU, too few or a busy one gives exit code 1.
    """
    from fleetbench.jobs.gate import COLUMNS, send_evidence

    if send:
        if not store:
            raise InputError("--send needs --store")
        send_evidence(store, parse_duration(deadline, "deadline"))
        return
    fitness = fleetbench.gate(
        expect=expect,
        gpu=gpu,
        deadline=deadline,
        wait=wait,
        backend=backend,
        skus=skus,
        store=store,
    )
    if format is not Format.TABLE:
        print_rows(fitness.faults, format, COLUMNS)
    elif fitness.faults:
        print_lines(map(_fault_line, fitness.faults))
    for note in fitness.notes:
        say(note)
    if not fitness.ok:
        print_lines([Line("Not fit for a job.", Tone.BAD)], err=True)
        raise typer.Exit(FINDING)
    passed = f"Fit for a job: {plural(fitness.devices, 'GPU')} passed."
    print_lines([Line(passed, Tone.GOOD)], err=True)


def _fault_line(fault: Row) -> Line:
    from fleetbench.aggregator.render.findings import short_id

    device = fault["device_id"] and short_id(fault["device_id"])
    place = " ".join(filter(None, (fault["node"], fault["pci_bus_id"], device)))
    text = f"{fault['severity']}: {place}: {fault['cause']}. Action: {fault['action']}."
    return Line(printable(text), Tone.BAD if fault["severity"] == "fail" else Tone.PLAIN)


def drain(
    via: Annotated[str, option("--via", "SCHEDULER", "slurm or kubernetes.")],
    max_drained: Annotated[str, flag(RunOptions.max_drained)] = DEFAULT_MAX_DRAINED,
    dry_run: Annotated[bool, option("--dry-run", None, "Show the steps, and take none.")] = False,
    max_age: Annotated[
        str,
        option(
            "--max-age", "TIME", f"Act on no GPU unseen for longer. Default: {DEFAULT_MAX_AGE}."
        ),
    ] = DEFAULT_MAX_AGE,
    peer_by: PeerByOption = None,
    store: StoreOption = None,
    webhook: Annotated[
        Text, option("--webhook", "URL", "Post each step. Default: FLEETBENCH_WEBHOOK.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Take failing nodes out of service, and return those that are repaired.

    Running jobs finish. A node that someone else has taken out is never touched.
    """
    from fleetbench.cli.progress import PlainLines
    from fleetbench.schedulers.steps import Step

    drained = fleetbench.drain(
        via,
        max_drained=max_drained,
        dry_run=dry_run,
        max_age=max_age,
        peer_by=peer_by,
        store=store,
        webhook=webhook,
        progress=PlainLines(),
    )
    rows = [step._asdict() for step in drained.steps]
    if format is not Format.TABLE:
        print_rows(rows, format, Step._fields)
    elif rows:
        shown = [{name: row[name] for name in ("node", "step", "reason")} for row in rows]
        print_lines([*table_lines(shown), Line()])
    print_lines(_conclusion(drained), err=format is not Format.TABLE)
    if drained.failure:
        raise RunError(drained.failure)
    exit_if_damaged(drained.damaged, not drained.ok)


def _conclusion(drained: "Drained") -> list[Line]:
    # A command is not wrapped, so that it can be pasted.
    lines = [Line(printable(text), Tone.BAD) for _, text in drained.exposed]
    lines += (line for problem in drained.problems() for line in wrap(problem, Tone.BAD, hang=2))
    holds = "A dry run: fleetbench would hold" if drained.is_dry_run else "fleetbench holds"
    return [
        *lines,
        Line(f"{holds} {plural(drained.held, 'node')} out; the limit is {drained.limit}."),
    ]
