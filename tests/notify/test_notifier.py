import os
import shutil
import socket
import traceback
from pathlib import Path

import pytest

import fleetbench
from fleetbench.notify import webhook
from fleetbench.notify.webhook import Webhook, find_webhook
from tests.aggregator.made_up import files, ok, outcome
from tests.scripted import SECRET, Listener

BULLET = "\N{BULLET}"


@pytest.fixture
def night(cluster, hook, monkeypatch):
    """Runs, and returns what was posted, without its heading."""
    monkeypatch.setenv("FLEETBENCH_WEBHOOK", hook.url)
    monkeypatch.setattr(webhook, "_PAUSES_S", (0, 0))
    cluster.has(n1="A100,A100")

    def call(outcomes=None, **keywords):
        cluster.outcomes, hook.texts[:] = outcomes or {}, []
        cluster.submit(**keywords)
        return [line.strip() for text in hook.texts for line in text.splitlines()[1:]]

    return call


@pytest.mark.slow
def test_it_posts_what_is_new_and_what_recovered_and_else_stays_quiet(night):
    broken = {"GPU-n1-1": outcome("error", "Xid 79")}
    assert night() == []
    assert night(broken) == ["New:", f"{BULLET} error: Xid 79", "n1 GPU-n1-1"]
    assert night(broken) == []
    assert night(gpu="GPU-n1-0") == night({"GPU-n1-1": outcome("busy")}) == []  # not looked at
    assert night() == ["Recovered:", f"{BULLET} was error", "n1 GPU-n1-1"]
    assert night() == []


@pytest.mark.slow
def test_a_slow_gpu_is_told_once_with_its_change(night, cluster):
    cluster.has(n1="A100," * 8)
    slow = {"GPU-n1-3": ok(70.0)}
    assert night(slow)[-1] == "n1 GPU-n1-3 (-30.0%)"
    assert night(slow) == []
    assert night()[::2] == ["Recovered:", "n1 GPU-n1-3"]


@pytest.mark.slow
def test_a_wrong_result_is_told_once_and_a_good_night_does_not_clear_it(night):
    assert night({"GPU-n1-0": outcome("wrong", "a bit")})[1] == f"{BULLET} corruption: a bit"
    assert night() == []


@pytest.mark.slow
def test_an_expected_node_recovers_under_its_real_ids(night, cluster, tmp_path):
    (file := tmp_path / "fleet.csv").write_text("node,gpus\nn1,2\nn2,1")
    assert night(expect=file)[-1] == "n2 index:0"
    cluster.has(n1="A100,A100", n2="A100")
    assert night(expect=file) == ["Recovered:", f"{BULLET} was lost", "n2 index:0"]


@pytest.mark.slow
def test_a_failed_post_loses_neither_rows_nor_news_nor_the_secret(night, hook):
    broken, heard = {"GPU-n1-1": outcome("timeout", "hung")}, Listener()
    hook.replies[:] = [500, 503, 500]
    assert night(broken, progress=heard, webhook=hook.url) == []
    assert heard.warnings == [
        "the webhook failed: HTTP 500; the next run will tell what is still new"
    ]
    assert fleetbench.runs()[0]["finished"]
    hook.replies[:] = [429]
    assert night(broken, webhook=hook.url)[0] == "New:"
    stored = files(Path(os.environ["FLEETBENCH_STORE"]))
    assert not any(SECRET.encode() in data for data in stored.values())


def test_a_run_that_is_cut_off_or_cannot_start_is_posted(night, cluster, hook, monkeypatch):
    cluster.dies_after = 1
    (line,) = night()
    assert line.startswith("Cut off with 1 case pending (the head died)")

    def taken(*_):
        raise fleetbench.RunError("no node answers")

    monkeypatch.setattr(cluster, "inventory", taken)
    with pytest.raises(fleetbench.RunError):
        night()
    assert hook.texts == [f"fleetbench on {socket.gethostname()}: the run failed\nno node answers"]
    with pytest.raises(fleetbench.InputError):
        night(expect="gone.csv")
    assert "gone.csv" in hook.texts[0]


def test_a_cluster_with_no_gpu_is_posted(night, cluster):
    cluster.has(head="")
    assert night()[0].startswith("Nothing was measured: no GPU was found")


def test_the_message_is_small_plain_json_that_pings_nobody(hook):
    login = hook.url.replace("//", "//me:p%40ss@")
    Webhook(login).post(["<!channel> & \x1b[2J \udcff", *["<" * 200] * 10_000])
    ((path, headers, body),) = hook.requests
    assert (path, headers["Content-Type"]) == (f"/services/{SECRET}", "application/json")
    assert headers["Authorization"] == "Basic bWU6cEBzcw=="
    assert body["text"].startswith("&lt;!channel&gt; &amp; \\x1b[2J \\udcff\n")
    assert (len(body["text"]) <= 2000, body["mrkdwn"]) == (True, False)


@pytest.mark.parametrize(
    ("reply", "message"), [(404, "HTTP 404"), (302, "HTTP 302"), ("drip", "did not answer in time")]
)
def test_a_failure_is_named_without_the_url(hook, reply, message):
    hook.replies.append(reply)
    with pytest.raises(fleetbench.RunError, match=message) as caught:
        Webhook(hook.url).post(["hello"], limit_s=0.3 if reply == "drip" else 30)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "start",
    [
        "127.0.0.1/",
        "ftp://127.0.0.1/",
        "http:///",
        "http://[",
        "http://127.0.0.1:x/",
        "http://127.0.0.1/a ",
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(start):
    with pytest.raises(fleetbench.InputError, match="--webhook is not a URL") as caught:
        find_webhook(start + SECRET)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_pages_are_refreshed_and_one_that_fails_costs_nothing_else(cluster, tmp_path):
    (folder := tmp_path / "metrics").mkdir()
    pages = {"html": tmp_path / "page.html", "prometheus": folder / "gpus.prom"}
    cluster.has(n1="A100")
    cluster.submit(**pages)
    assert all("A100-SXM4-80GB" in path.read_text() for path in pages.values())

    class Spoiler(Listener):
        def planned(self, run_id, plan):
            shutil.rmtree(folder)
            folder.touch()

    cluster.has(n1="A100,L40S")
    assert cluster.submit(progress=(heard := Spoiler()), **pages).ok
    assert "L40S" in pages["html"].read_text()
    assert heard.warnings[0].endswith("gpus.prom was not refreshed")


def test_a_bad_path_is_refused_before_any_gpu_is_used(cluster, tmp_path):
    cluster.has(n1="A100")
    for pages in ({"html": tmp_path}, {"html": tmp_path / "a", "prometheus": tmp_path / "a"}):
        with pytest.raises(fleetbench.InputError):
            cluster.submit(**pages)
    assert cluster.measured == []
