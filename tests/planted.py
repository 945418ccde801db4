"""Faults planted in the kernels' sources, which a real card and the emulator must both catch."""

import dataclasses
import re

import pytest

from fleetbench.agent.measure.runner import run_case
from fleetbench.agent.ops import arithmetic
from fleetbench.schemas.ops.alu import Alu
from fleetbench.schemas.result import Status
from fleetbench.schemas.suite import cases

UNIT = 2
(MEMORY,) = cases(op="memory")
COPIES = cases(op="host-copy")
# They change the sums themselves, as a faulty SM would, just before the check.
_CHECK = "    const u32 checksum = checksum_of<CHAINS>(sums);"
_ON_UNIT = f"unit_id() == {UNIT} && threadIdx.x == THREAD"
_THREAD = "\n#ifdef CLUSTER_M\n#define THREAD 130\n#else\n#define THREAD 18\n#endif\n"  # with sums
SUM_FAULTS = {
    "lowest bit": "bits[5] ^= 1;",
    "exponent bit": "bits[5] ^= 1u << 30;",
    "errors that cancel": "bits[5] += 8, bits[1] -= 8;",
    "two signs": "bits[5] ^= 1u << 31, bits[1] ^= 1u << 31;",
    "swapped sums": "u32 first = bits[5]; bits[5] = bits[1], bits[1] = first;",
}


def spoil_sums(mutate, when, fault, where=_ON_UNIT):
    bits = "u32 *bits = (u32 *)&sums;"
    mutate(
        _CHECK,
        f'{_THREAD} if ({where} && {when}) {{ {bits} {fault} }} asm("" ::: "memory"); {_CHECK}',
    )


def once_from(launch):
    """A unit may be idle in some launches, so this waits for it."""
    return f"launch + totals->number_offset >= {launch} && !atomicExch(&totals->unused, 1u)"


def spoil_one_tile(mutate):
    spoil_sums(mutate, once_from(2), SUM_FAULTS["lowest bit"], "threadIdx.x == THREAD")


def spoil_output(mutate, launch):
    """Flips the output's lowest bit, after the check of the sums, in one launch on timed data."""
    when = f"batch + row + column == 0 && atomicAdd(&g.checks.totals->unused, 1u) == {launch}"
    flip = f"if ({when}) *(unsigned char *)&%s ^= 1;"
    on_cuda, on_hip = "return narrow(first, second);", "if (!RAGGED || column + RUN <= g.n) {"
    mutate(on_cuda, f"OutPair pair = narrow(first, second); {flip % 'pair'} return pair;")
    mutate(on_hip, f"{flip % 'run'} {on_hip}")


class Planted:
    """Needs the fixtures `session`, `card` and `case`: a GEMM with a few tiles for each unit."""

    TIMED_LAUNCH = 8
    BURN_S = 1.4
    ROUNDS = Alu.rounds
    MEMORY_BYTES = 2**20

    @pytest.fixture
    def run(self, session, card):
        def run(case, status):
            session._binaries.clear(), session._functions.clear()  # the sources may have changed
            outcome = run_case(session, card, case, {})
            assert outcome.status is status, outcome.reason
            return outcome

        return run

    @pytest.fixture
    def audited_case(self, case):
        return case

    @pytest.fixture
    def little_memory(self, session, monkeypatch):
        free_bytes = self.MEMORY_BYTES + 2**15 + session.unusable_bytes
        monkeypatch.setattr(session, "free_bytes", lambda: free_bytes)

    def test_every_launch_of_a_sound_gemm_is_checked(self, run, case):
        outcome = run(case, Status.OK)
        assert outcome.evidence.checked_launches == outcome.rates.iterations == case.iterations

    @pytest.mark.parametrize("fault", SUM_FAULTS)
    def test_a_wrong_sum_in_one_timed_launch_names_the_unit(self, run, mutate, case, fault):
        spoil_sums(mutate, once_from(self.TIMED_LAUNCH), SUM_FAULTS[fault])
        outcome = run(case, Status.WRONG)
        found = re.fullmatch(r"1 of (.+) launches had a wrong sum, on (SM|CU) 2", outcome.reason)
        total = int(found[1].replace(",", ""))
        assert total - case.iterations <= self.TIMED_LAUNCH < total - 1
        assert outcome.evidence.faulty_units == (UNIT,)

    @pytest.mark.parametrize("when", ["launch == 0", "true"])
    def test_a_unit_that_erred_in_the_record_is_outvoted(self, run, mutate, case, when):
        is_random = "bits[5] & 0xFF"  # unlike the exact pass's whole numbers, which would show it
        spoil_sums(mutate, when, f"if ({is_random}) bits[5] ^= 1;")
        outcome = run(case, Status.WRONG)
        assert outcome.evidence.faulty_units == (UNIT,), outcome.reason
        assert outcome.reason.startswith("1 of") == (when != "true")

    @pytest.mark.parametrize("phase", ["warm-up", "gate", "burn"])
    def test_a_bit_flipped_on_its_way_to_memory_in_one_launch_is_wrong(
        self, run, mutate, monkeypatch, audited_case, phase
    ):
        monkeypatch.setattr(arithmetic, "_MOST_BURN_COPIES", 3)
        changes = {
            "warm-up": {},
            "gate": {"audit": True},
            "burn": {"iterations": None, "burn_s": self.BURN_S},
        }
        spoil_output(mutate, 1 if phase == "warm-up" else self.TIMED_LAUNCH)
        reason = run(dataclasses.replace(audited_case, **changes[phase]), Status.WRONG).reason
        assert re.fullmatch("1 of .+ audited launches stored other bits than the first", reason)

    def test_an_audited_window_passes_and_has_a_history_of_its_own(self, run, audited_case):
        plain = run(audited_case, Status.OK)
        audited = run(dataclasses.replace(audited_case, audit=True), Status.OK)
        assert audited.evidence == plain.evidence
        assert audited.code.kernel_id == f"{plain.code.kernel_id}+audit"

    def test_sound_memory_passes(self, run, little_memory):
        outcome = run(MEMORY, Status.OK)
        assert outcome.evidence.tested_bytes == self.MEMORY_BYTES
        assert outcome.rates.gb_per_s > 0

    @pytest.mark.parametrize("stuck", ["|= 1ull << 37", "&= ~(1ull << 37)"])
    def test_a_stuck_bit_is_located(self, run, mutate, little_memory, stuck):
        store = "pairs[at] = {next.at(2 * at), next.at(2 * at + 1)};"
        mutate(store, f"{store} if (at == 0x1234) pairs[at].high {stuck};")
        assert run(MEMORY, Status.WRONG).reason.endswith("first at 0x12348; data bit 37")

    @pytest.mark.parametrize("line", [5, 19])
    def test_a_dead_address_line_is_located(self, run, mutate, little_memory, line):
        mask = f"~(1ull << {line - 4})"  # a pair has 16 bytes
        mutate("= pairs[first + i * THREADS];", f"= pairs[(first + i * THREADS) & {mask}];")
        mutate("pairs[at] =", f"pairs[at & {mask}] =")
        assert run(MEMORY, Status.WRONG).reason.endswith(f"(address bit {line})")

    def test_sound_units_pass_and_are_all_reached(self, run, session):
        outcome = run(Alu(rounds=self.ROUNDS, seed=5), Status.OK)
        assert outcome.evidence.tested_units == session.units
        assert outcome.rates.sustained is None

    @pytest.mark.parametrize(
        ("result", "test"),
        [
            ("a % divisor", "integer division"),
            ("__log2f(fabsf(x))", "special functions"),
            ("words[at] ^ pattern(at)", "shared memory"),
        ],
    )
    def test_one_wrong_result_names_the_unit_and_the_test(self, run, mutate, result, test):
        once = "at == 77" if "at" in result else "round == 1 && threadIdx.x == 77"
        mutate(result, f"({result}) + (unit_id() == {UNIT} && {once})")
        outcome = run(Alu(rounds=self.ROUNDS), Status.WRONG)
        assert outcome.evidence.faulty_units == (UNIT,)
        assert outcome.reason.endswith(f"reached: {test}")

    def test_a_result_that_every_unit_gets_wrong_is_held_against_the_host(self, run, mutate):
        mutate("wide * wide", "wide * wide + (round == 1 && threadIdx.x == 77)")
        outcome = run(Alu(rounds=self.ROUNDS), Status.WRONG)
        assert len(outcome.evidence.faulty_units) == outcome.evidence.tested_units

    @pytest.mark.parametrize("copy", COPIES, ids=lambda case: case.id)
    def test_sound_copies_pass(self, run, copy):
        outcome = run(dataclasses.replace(copy, iterations=3), Status.OK)
        assert (outcome.evidence.checked_launches, outcome.rates.gb_per_s > 0) == (3, True)

    @pytest.mark.parametrize(("step", "way"), [("upload", "device"), ("download", "host")])
    def test_one_corrupted_copy_is_located(self, run, session, monkeypatch, step, way):
        sound, calls = getattr(session, step), []

        def corrupting(address, array):
            calls.append(address)
            flip = 4 * (len(calls) == 3)
            array[0x777] ^= flip * (step == "upload")
            sound(address, array)
            array[0x777] ^= flip

        monkeypatch.setattr(session, step, corrupting)
        reason = run(COPIES[0], Status.WRONG).reason
        assert reason.startswith(f"a copy to the {way} changed 1 byte, first at 0x777, from 0x")
