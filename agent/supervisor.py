"""Drives each device from a child process, so that a hang or a crash costs one case."""

import contextlib
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from fleetbench.agent.executor import Options, seconds_until
from fleetbench.agent.machine import with_kernel_log
from fleetbench.agent.machine_lock import MachineLock
from fleetbench.agent.result_tracker import CaseResult, Work, cases_to_load
from fleetbench.agent.slurm_gpus import SlurmWatch
from fleetbench.plumbing.child import START_S, Child, CrashError, KilledError, SilenceError
from fleetbench.plumbing.errors import describe
from fleetbench.schemas.case import Case
from fleetbench.schemas.device import Device, Node
from fleetbench.schemas.plan import Target
from fleetbench.schemas.result import Outcome, ReasonCode, Status

_RETRY_S, _LOOK_S = 3.0, 0.2
_CLOSE_S = 10.0
_KILLING_S = 2.0
# A deadline is meant to catch hangs, so these rates are far below those of any working device.
_SHARE_OF_PEAK = 0.05
_GPU_FLOPS, _CPU_FLOPS = 1e11, 1e9  # where no peak is known
_DEVICE_BYTES_PER_S = 5e9
_HOST_BYTES_PER_S = 5e7  # making and checking operands, with every GPU of the node doing the same
_LAUNCH_S = 1e-4
_UNTIMED_LAUNCHES = 8


class _Stop(threading.Event):
    """Ends the work on one device."""

    outcome = Outcome(Status.PENDING)
    """Of the cases that are left."""

    def because(self, reason: str) -> None:
        self.outcome = Outcome(Status.BUSY, reason)
        self.set()


class Supervisor:
    """Measures one node's devices in parallel, with a supervising thread for each.

    It gives a device up, as `busy`, as soon as Slurm or anyone else takes it. Passive cases are
    left to the caller.
    """

    def __init__(self, work: Work, options: Options) -> None:
        self._results: queue.SimpleQueue[CaseResult | None] = queue.SimpleQueue()
        self._stops = {at: _Stop() for at in work}
        self._under_way: dict[Device, _Stop] = {}
        self._working, self._deadline_at = len(work), options.deadline_at
        node = next(iter(work.values())).node
        self._held = contextlib.ExitStack()
        self._rival = take_turn(node, options, self._held)
        self._slurm = SlurmWatch(node, self._yield_to_slurm)
        self._threads = [
            threading.Thread(target=self._supervise, args=(at, target, options), daemon=True)
            for at, target in work.items()
        ]
        for thread in self._threads:
            thread.start()

    def collect(self, timeout_s: float) -> list[CaseResult] | None:
        """New results, after waiting up to `timeout_s` for one. None once every device is done."""
        if not self._working:
            self.close()
            return None
        results: list[CaseResult] = []
        with contextlib.suppress(queue.Empty):
            while self._working:
                if result := self._results.get(block=not results, timeout=timeout_s):
                    results.append(result)
                else:
                    self._working -= 1
        return results

    def close(self) -> None:
        """Kills the children. One that is stuck in a driver is not waited for past the deadline."""
        for stop in self._stops.values():
            stop.set()
        wait_until = time.monotonic() + max(seconds_until(self._deadline_at), _KILLING_S)
        for thread in self._threads:
            thread.join(min(max(0.0, wait_until - time.monotonic()), threading.TIMEOUT_MAX))
        self._slurm.close()
        self._held.close()

    def _supervise(self, at: int, target: Target, options: Options) -> None:
        left, stop = cases_to_load(target), self._stops[at]
        try:
            if left and (reason := self._await_turn(target.device, options.wait_s, stop)):
                stop.because(reason)
            while left and not stop.is_set():
                for outcome in _run_cases(target, [target.cases[i] for i in left], options, stop):
                    outcome = with_kernel_log(outcome, target.device, len(left) == 1)
                    self._results.put(CaseResult(at, left.pop(0), outcome))
            rest = stop.outcome
        except Exception as error:
            rest = Outcome(Status.ERROR, describe(error))
        for place in left:
            self._results.put(CaseResult(at, place, rest))
        self._results.put(None)

    def _await_turn(self, device: Device, wait_s: float, stop: _Stop) -> str | None:
        """Why the device is still someone else's at the end of the wait, if it is."""
        if self._rival:
            return self._rival
        wait_until = time.monotonic() + wait_s
        while self._slurm.why_taken(device) and time.monotonic() < wait_until:
            if stop.wait(_LOOK_S):
                break
        self._under_way[device] = stop
        return self._slurm.why_taken(device)

    def _yield_to_slurm(self) -> None:
        for device, stop in list(self._under_way.items()):
            if reason := self._slurm.why_taken(device):
                stop.because(reason)


def take_turn(node: Node, options: Options, held: contextlib.ExitStack) -> str | None:
    """Keeps other runs off the node until `held` closes, or says which one has it."""
    if not options.run_name:
        return None
    turn = MachineLock(f"node-{quote(node.name, safe='')[:100]}")
    rival = held.enter_context(contextlib.closing(turn)).join(options.run_name)
    return rival and f"{rival} is measuring the node"


def unkillable() -> Outcome:
    reason = "an earlier case's process cannot be killed; reset the GPU or reboot"
    return Outcome(Status.LOST, reason, reason_code=ReasonCode.UNKILLABLE)


def deadline_s(target: Target, case: Case, timeout_s: float) -> float:
    nbytes = case.footprint
    launch_s = _LAUNCH_S + nbytes / _DEVICE_BYTES_PER_S
    if case.flops:
        flops_per_s = _CPU_FLOPS if target.device.is_cpu else _GPU_FLOPS
        if peak := target.peak(case):
            flops_per_s = _SHARE_OF_PEAK * peak * 1e12
        launch_s += case.flops / flops_per_s
    launches = _UNTIMED_LAUNCHES + (case.iterations or 0)
    return timeout_s + (case.burn_s or 0) + nbytes / _HOST_BYTES_PER_S + launches * launch_s


def _run_cases(
    target: Target, cases: Sequence[Case], options: Options, stop: _Stop
) -> Iterator[Outcome]:
    """Runs `cases` in one child until it fails. Yields at least one outcome."""
    child = _open(target.device, cases, options, stop)
    if isinstance(child, Outcome):
        yield from [child] * len(cases)
        return
    done = 0
    with child:
        for case in cases:
            done += 1
            try:
                outcome = child.receive(deadline_s(target, case, options.timeout_s), stop)
            except (SilenceError, CrashError) as error:
                yield _failure(error, "the case's process", stop)
                child.end()
                break
            yield outcome
            if outcome.status is Status.ERROR:
                break
        if not child.end(0 if stop.is_set() else _CLOSE_S):
            # A new child would mistake the stuck one for another job, and report the GPU busy.
            yield from [unkillable()] * (len(cases) - done)


def _open(device: Device, cases: Sequence[Case], options: Options, stop: _Stop) -> Child | Outcome:
    """A child that has opened the device and begun on `cases`, or the reason why it could not."""
    wait_until = time.monotonic() + options.wait_s
    while True:
        with contextlib.ExitStack() as cleanup:
            try:
                child = Child(
                    "fleetbench.agent.device_process:serve", device, cases, options.tuning
                )
                cleanup.enter_context(child)
                child.receive(START_S, stop)
                refusal: Outcome | None = child.receive(options.timeout_s, stop)
            except (SilenceError, CrashError) as error:
                return _failure(error, "the process that opens the device", stop)
            if refusal is None:
                cleanup.pop_all()
                return child
        left_s = wait_until - time.monotonic()
        if refusal.status is not Status.BUSY or left_s <= 0 or stop.wait(min(_RETRY_S, left_s)):
            return refusal


def _failure(error: SilenceError | CrashError, who: str, stop: _Stop) -> Outcome:
    if isinstance(error, KilledError):  # no GPU does that, and whoever did wants the room
        stop.because(f"{who} {error}")
    if stop.is_set():
        return stop.outcome
    status = Status.TIMEOUT if isinstance(error, SilenceError) else Status.ERROR
    return Outcome(status, f"{who} {error}")
