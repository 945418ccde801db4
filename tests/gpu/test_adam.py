import contextlib
import dataclasses

import pytest

from fleetbench.agent.measure.workspace import Workspace
from fleetbench.agent.ops.adam import AdamProcedure
from fleetbench.kernels.architectures import Ability
from fleetbench.kernels.kernel import choose
from tests.cases import adam
from tests.gpu.card import ARCH, ON_CARD

pytestmark = [ON_CARD, pytest.mark.parametrize("unroll", [1, 2, 4, 8])]


def tuned(**changes):
    case = adam(1)
    config = dataclasses.replace(choose(case, ARCH).config, **changes)
    return {(ARCH, case.types, Ability.needed_by(case)): config}


@pytest.mark.parametrize("elements", [1, 2**16, 100_003])
def test_a_step_is_verified_and_timed(verified, unroll, elements):
    outcome = verified(adam(elements, iterations=2), tuned(unroll=unroll))
    assert f"unroll={unroll}" in outcome.code.algorithm
    assert outcome.rates.gb_per_s > 0


def test_every_remainder_of_a_block_is_exact(session, unroll):
    """Blocks of one warp keep the remainders few."""
    span, tuning = 4 * 32 * unroll, tuned(unroll=unroll, threads=32)
    for elements in range(span, 2 * span):
        case = adam(elements)
        code = session.implement(case, tuning)
        with contextlib.closing(code), Workspace(session, case, 1) as workspace:
            problem, _ = AdamProcedure.make_inputs(case)
            workspace.load(problem)
            code.bind(workspace.addresses(0), problem.scalars)()
            assert workspace.check(problem, [0], is_uniform=True).max_rel_error == 0
