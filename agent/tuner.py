"""Searches a kernel's configurations on the device at hand."""

import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fleetbench.agent.backends.base import Session
from fleetbench.agent.measure.runner import run_case
from fleetbench.kernels.families import Config
from fleetbench.kernels.kernel import Kernel
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Device
from fleetbench.schemas.result import Status

# A tuned kernel has a new id and so no history. A gain within the noise is not worth that.
_LEAST_GAIN = 1.01


@dataclass(frozen=True)
class Trial:
    config: Config
    rate: float | None
    """In the case's unit, or None if it was not verified."""
    reason: str | None = None


@dataclass(frozen=True)
class Tuned:
    kernel: Kernel
    """With the best configuration, which may be the default."""
    default_rate: float
    rate: float
    tried: int


def tune(
    session: Session,
    device: Device,
    default: Kernel,
    budget_s: float,
    on_trial: Callable[[Trial], object] = lambda trial: None,
) -> Tuned:
    """Climbs from the default through its neighbours, until none is left or the time is spent.

    Each trial is a whole run of the case, so each is verified and sustained. The winner and the
    default are then measured again, alternately: a card's rate drifts as it warms, and the best of
    many noisy trials is biased upwards.
    """

    def trial(config: Config) -> Trial:
        outcome = run_case(session, device, default.case, {default.shape_key: config})
        if outcome.status is Status.BUSY:
            raise RunError(f"tuning needs the GPU to itself, and {outcome.reason}")
        result = Trial(config, outcome.rates.sustained, outcome.reason)
        on_trial(result)
        return result

    def verified_rate(config: Config) -> float:
        result = trial(config)
        if result.rate is None:
            raise RunError(f"{default.case.id} failed with {config}: {result.reason}")
        return result.rate

    deadline = time.monotonic() + budget_s
    best = default.config
    rates: dict[Config, float] = {best: verified_rate(best)}
    while time.monotonic() < deadline:
        ahead = list(itertools.islice(_untried(default, best, rates), 2))
        if not ahead:
            break
        for config in ahead:
            session.precompile([default.case], {default.shape_key: config})
        rates[ahead[0]] = trial(ahead[0]).rate or 0.0
        best = max(rates, key=rates.__getitem__)

    if best != default.config:
        first, second, third, fourth = map(
            verified_rate, (default.config, best, best, default.config)
        )
        before, after = statistics.fmean((first, fourth)), statistics.fmean((second, third))
        if after >= _LEAST_GAIN * before:
            return Tuned(dataclasses.replace(default, config=best), before, after, len(rates))
        rates[default.config] = before
    return Tuned(default, rates[default.config], rates[default.config], len(rates))


def _untried(default: Kernel, around: Config, tried: dict[Config, float]) -> Iterator[Config]:
    for config in around.neighbours():
        if config not in tried and default.arch.admits(config, default.case.dtype):
            yield config
