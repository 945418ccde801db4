"""Whole runs through holds, on a scripted cluster. tests/services has real schedulers."""

import dataclasses

import pytest

import fleetbench
from fleetbench.schedulers.base import NodeState
from fleetbench.schemas.device import Node
from tests import standin
from tests.aggregator.made_up import ok, outcome
from tests.jobs.scripted_holds import site_fixture  # noqa: F401
from tests.scripted import Listener, column

slow = pytest.mark.slow


def rows(report):
    sql = f"""SELECT device_id, string_agg(DISTINCT status, ' ' ORDER BY status) AS status
              FROM results WHERE run_id = '{report.run_id}' GROUP BY device_id"""
    return {row["device_id"]: row["status"] for row in fleetbench.query(sql)}


def test_real_cards_replace_presumed_ones_and_the_next_run_knows_them(site):
    site.has(n1="A100,A100", n2="L4")
    site.scheduler.states["n2"] = NodeState(True, "a fan")
    first = site.submit()
    assert rows(first) == {"GPU-n1-0": "ok", "GPU-n1-1": "ok", "n2/index:0": "busy"}
    assert [(f.status, f.reason) for f in first.findings] == [("busy", "it is drained")]

    site.scheduler.resume("n2")
    second = site.submit(stale="4d")
    assert [ask.nodes for ask in site.asks] == [("n2",)]
    assert (rows(second), second.ok) == ({"GPU-n2-0": "ok"}, True)
    assert column("SELECT device_id FROM devices WHERE sku IS NULL") == []


@slow
def test_a_swapped_card_is_tested_and_a_vanished_one_is_a_finding_though_neither_was_due(site):
    site.has(n1="A100,A100,A100")
    site.outcomes["GPU-n1-0"] = outcome("error", "once")
    site.submit()
    site.outcomes.clear()
    spare = dataclasses.replace(standin.card("A100", 1, "n1"), uuid="GPU-spare")
    site.has(n1=Node("n1", (standin.card("A100", 0, "n1"), spare)))
    site.counted["n1"] = 3
    assert rows(site.submit(stale="4d")) == {
        "GPU-n1-0": "ok",
        "GPU-spare": "ok",
        "GPU-n1-2": "lost",
    }


@slow
def test_cards_that_have_changed_nodes_are_tested_where_they_are_now(site):
    site.has(n1="A100", n2="A100")
    site.submit()
    one, other = site.nodes
    site.has(n1=Node("n1", other.devices), n2=Node("n2", one.devices))
    assert rows(site.submit(max_nodes=1)) == {"GPU-n1-0": "ok", "GPU-n2-0": "ok"}
    assert column("SELECT node FROM devices ORDER BY device_id") == ["n2", "n1"]


@slow
def test_a_card_that_the_site_keeps_from_its_scheduler_has_not_vanished(site):
    site.has(n1="A100,A100")
    site.submit()
    site.has(n1="A100")
    assert rows(site.submit()) == {"GPU-n1-0": "ok", "GPU-n1-1": "busy"}
    assert column("SELECT kind FROM findings") == []


@slow
def test_a_shared_node_is_asked_once_for_its_free_gpus_and_the_rest_are_busy_at_the_deadline(site):
    site.has(n1="A100,A100,A100")
    site.taken["n1"] = [0]
    report = site.submit(deadline="16s")
    assert [ask.gpus for ask in site.asks] == [2]
    assert rows(report) == {"GPU-n1-1": "ok", "GPU-n1-2": "ok", "n1/index:0": "busy"}
    assert [run["finished"] for run in fleetbench.runs()] == [True]


@slow
def test_a_gpu_that_awaits_its_hold_keeps_its_verdict(site):
    site.has(n1="Made-up,Made-up,Made-up")
    site.submit()
    seen, heard = [], Listener()
    heard.planned = lambda *_: seen.extend(
        [fleetbench.coverage().ok, *column("SELECT verdict FROM devices")]
    )
    site.submit(progress=heard)
    assert seen == [True, "pass", "pass", "pass"]
    assert column("SELECT DISTINCT reason_code FROM results") == [None]


@slow
def test_a_gpu_that_is_cut_off_in_its_hold_is_incomplete_until_the_run_is_resumed(site):
    site.has(n1="Made-up")
    site.dies_after = 1
    with pytest.raises(fleetbench.RunError, match=r"the head died; .* --resume"):
        site.submit(dtype=["bf16", "fp16"])
    assert column("SELECT reason FROM devices")[0].startswith("pending")
    assert rows(site.submit(resume="latest")) == {"GPU-n1-0": "ok"}


@slow
def test_a_sku_is_chosen_among_nodes_that_no_run_has_seen(site):
    site.has(n1="A100", n2="L4")
    assert rows(site.submit(sku="L4")) == {"GPU-n2-0": "ok"}
    assert site.submit(sku="H100", progress=Listener()).nothing_measured


def test_a_preempted_node_is_tried_again_and_is_drained_before_its_hold_ends(site):
    site.has(n1="A100")
    site.successive["GPU-n1-0"], site.preempt_after = (
        [ok(100.0), ok(100.0), outcome("wrong", "x")],
        1,
    )
    report = site.submit(dtype=["bf16", "fp16"], drain="slurm", progress=(heard := Listener()))
    assert len(site.asks) == 2
    assert rows(report) == {"GPU-n1-0": "ok wrong"}
    assert site.when_released == {"n1": True}
    assert sum(text.startswith("Drained n1") for text in heard.messages) == 1


@slow
def test_what_looks_slow_is_measured_again_in_its_hold_before_anything_is_drained(site):
    site.has(**{f"n{at}": "Made-up,Made-up" for at in range(3)})
    site.submit()
    site.successive = {"GPU-n0-0": [ok(50.0)], "GPU-n1-0": [ok(50.0), ok(50.0)]}
    site.submit(drain="slurm", progress=Listener())
    assert len(site.asks) == 3
    assert site.when_released == {"n0": False, "n1": True, "n2": False}


@slow
def test_links_hold_their_nodes_together_and_a_drained_node_gets_a_partner_for_its_retest(site):
    site.has(**{f"n{at}": "Made-up,Made-up" for at in range(4)})
    site.faults, site.preempt_after = {"n2": {"slow_nic": 1}}, 2
    work = {"suite": "links", "message_size": "64KiB", "drain": "slurm", "progress": Listener()}
    assert set(rows(site.submit(**work)).values()) == {"ok"}
    assert [(ask.is_gang, len(ask.nodes)) for ask in site.asks] == [(True, 4)] * 2
    assert [node for node, is_out in site.when_released.items() if is_out] == ["n2"]

    site.faults = {}
    site.submit(suspects=True, drain="slurm", progress=Listener())
    assert [ask.nodes for ask in site.asks] == [("n1", "n2", "n3")]
    assert site.scheduler.out == []


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"op": "health", "dtype": None}, "needs no hold"),
        ({"backend": "cpu"}, "cannot measure --backend cpu"),
        ({"via": "pbs"}, "unknown scheduler 'pbs'"),
        ({"node": "n9"}, "matches no node"),
    ],
)
def test_bad_input_asks_for_no_hold(site, keywords, words):
    site.has(n1="A100")
    with pytest.raises(fleetbench.InputError, match=words):
        site.submit(**keywords)
    assert site.asks == []
