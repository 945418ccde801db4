"""A cluster whose nodes and answers a test writes down, and a webhook that it can listen to."""

import contextlib
import dataclasses
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import fleetbench
from fleetbench.agent.executor import Executor
from fleetbench.agent.result_tracker import CaseResult, track_results
from fleetbench.plumbing.errors import RunError
from fleetbench.schemas.device import Node
from tests import standin
from tests.aggregator.made_up import ok

SECRET = "T000-s3cret"


class Cluster(Executor):
    description, is_joined = "a scripted cluster", True

    def __init__(self):
        self.has()
        self.outcomes = {}
        """By device id, or by that and a type. All else is `ok`."""
        self.dies_after, self.death = None, RunError("the head died")
        self.measured = []

    def has(self, **nodes):
        """Such as `n1="A100,,L4"`, where the second card is gone. A node may be given whole."""
        self.nodes = [
            cards if isinstance(cards, Node) else node(name, cards) for name, cards in nodes.items()
        ]

    def inventory(self, backend=None):
        return [Node(each.name, ()) for each in self.nodes] if backend == "cpu" else self.nodes

    def execute(self, plan, options):
        self.options, self.measured = options, []
        return track_results(plan, self._measure)

    def submit(self, **keywords):
        work = {} if "resume" in keywords else {"all_nodes": True, "dtype": "bf16"}
        return fleetbench.submit(**(work | keywords))

    def _measure(self, work):
        for at, target in work.items():
            for place, case in enumerate(target.cases):
                if len(self.measured) == self.dies_after:
                    self.dies_after = None
                    raise self.death
                key = (target.device_id, str(case.dtype))
                self.measured.append(key)
                outcome = self.outcomes.get(key) or self.outcomes.get(key[0]) or _usual(case)
                now = ok().measured_at if outcome.status != "ok" else outcome.measured_at
                yield [CaseResult(at, place, dataclasses.replace(outcome, measured_at=now))]


def _usual(case):
    return ok(0.1 if case.dtype == "fp64" else 100.0)  # within every card's peak


def node(name, cards, *more):
    found = [standin.card(model, at, name) for at, model in enumerate(cards.split(",")) if model]
    return Node(name, (*found, *more))


def troubles(report):
    return sorted((f.status, device.device_id) for f in report.findings for device in f.devices)


def column(sql):
    return [next(iter(row.values())) for row in fleetbench.query(sql)]


class Listener(fleetbench.Progress):
    def __init__(self):
        self.messages, self.warnings, self.reports = [], [], []
        self.message, self.warning = self.messages.append, self.warnings.append
        self.finished = self.reports.append


@pytest.fixture(name="cluster")
def cluster_fixture(monkeypatch):
    scripted = Cluster()
    monkeypatch.setattr("fleetbench.jobs.job.ClusterExecutor", lambda *_: scripted)
    return scripted


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.replies.pop(0) if self.server.replies else 200
        self.server.requests.append((self.path, self.headers, json.loads(body)))
        if status == "drip":
            with contextlib.suppress(OSError):
                while not self.server.is_over.wait(0.02):
                    self.wfile.write(b"H")
            return
        if status == 200:
            self.server.texts.append(json.loads(body)["text"])
        self.send_response(status, f"about {self.path}")
        self.send_header("Location", self.path)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(name="hook")
def hook_fixture(monkeypatch):
    """`replies` holds the next statuses, and `texts` the messages that were taken."""
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Hook) as server:
        server.replies, server.requests, server.texts = [], [], []
        server.is_over = threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/services/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.is_over.set()
        server.shutdown()
