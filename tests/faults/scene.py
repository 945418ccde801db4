"""The cluster that the fault tests share, and the checks that every run on it must pass."""

import collections
import contextlib
import itertools
import shutil
import signal
import tempfile
import time
from pathlib import Path

import psutil
import pyarrow.parquet

import fleetbench
from tests.agent.harness import eventually
from tests.faults.hosts import ADDRESS, Hosts
from tests.faults.rival import Rival
from tests.processes import named, send

GPUS = ["GPU-n1-0", "GPU-n1-1", "GPU-n2-0", "GPU-n2-1", "GPU-n2-2"]
TYPES = ["fp16", "bf16", "int8"]
PATIENCE_S = 200
_numbers = itertools.count()


class Scene:
    """A head, n1 with two GPUs, and n2 with three. The head and n2 can submit."""

    def __init__(self, dashboard):
        self.has_dashboard = dashboard
        self._exits = contextlib.ExitStack()
        self.hosts = self._exits.enter_context(Hosts())
        self.head = self.hosts.head(dashboard=dashboard)
        self.rival = Rival(self.head)
        self.n1 = self.hosts.worker("n1", "A100,A100")
        self.n2 = self.hosts.worker("n2", "L4,L4,L4", submits=True)
        self.await_nodes()
        self.reset()

    def close(self):
        self._exits.close()

    def reset(self):
        self.store, self._parts = f"store{next(_numbers)}", {}
        self.misbehave("")
        self.clear_logs()

    def misbehave(self, faults):
        """On both n1 and n2."""
        for host in (self.n1, self.n2):
            host.misbehave(faults)

    def clear_logs(self):
        for host in (self.n1, self.n2):
            host.file("log").write_text("")

    @contextlib.contextmanager
    def in_use(self):
        """Undoes a test afterwards, even one that failed."""
        self.reset()
        try:
            yield self
        finally:
            try:
                if "head" in self.hosts.members:
                    self._tidy()
            except BaseException:
                self.head.kill()  # so the next test gets a new cluster, and not this one's remains
                raise

    def _tidy(self):
        self.rival.vacate()
        send(signal.SIGKILL, self._ours("fleetbench.cli"))
        for name, host in list(self.hosts.members.items()):
            if name not in ("head", "n1", "n2"):
                # A raylet that is asked to end tells the head, which need not wait to miss it.
                send(signal.SIGTERM, host.processes(named("raylet")))
                eventually(lambda name=name: name not in self.rival.nodes(), PATIENCE_S)
                host.kill()
        self.await_nodes()
        self.await_quiet()
        # Or the next test's rival might get another GPU than the lowest.
        eventually(lambda: [*map(self.rival.free_gpus, ("n1", "n2"))] == [2, 3], PATIENCE_S)

    def await_nodes(self):
        eventually(lambda: self.rival.nodes().keys() == self.hosts.members.keys(), PATIENCE_S)

    def await_quiet(self):
        """No process of a run is left on any host."""
        eventually(
            lambda: not self._ours("fleetbench.", "ray::Lease", "ray::LockActor"), PATIENCE_S
        )

    def submit(self, *flags, on=None, types=TYPES, **options):
        chooses = {"--node", "--gpu", "--resume"} & set(flags)
        arguments = ["submit", "--address", ADDRESS, *flags, *([] if chooses else ["--all-nodes"])]
        arguments += [] if "--resume" in flags else work(types)
        return Run(self, on or self.head, arguments, **options)

    def rows(self, on=None):
        """The view `results`, of a store that has no damaged file and no answer twice."""
        with tempfile.TemporaryDirectory() as folder:
            store = Path(folder, "store")
            shutil.copytree((on or self.head).file(self.store), store)
            answers = collections.Counter(
                (row["run_id"], row["device_id"], row["case_id"])
                for path in store.glob("r*/**/[!.]*.parquet")
                if "-from-" not in path.name  # copies of other parts
                for row in pyarrow.parquet.ParquetFile(path).read().to_pylist()
                if row["status"] != "pending"
            )
            assert set(answers.values()) <= {1}
            return list(fleetbench.query("FROM results", store=store))

    def statuses(self, on=None):
        rows = self.rows(on)
        found = {(row["device_id"], types_of(row)): row["status"] for row in rows}
        assert len(found) == len(rows)
        # A stand-in signs what it computes with the name of its host.
        assert all(row["library_version"] == row["node"] for row in rows if row["status"] == "ok")
        return found

    def has(self, gpu, dtype, on=None):
        """Whether the answer is in the store yet. It is cheap enough to ask again and again."""
        for path in (on or self.head).file(self.store).glob("runs/*/[!.]*.parquet"):
            if path not in self._parts:
                with contextlib.suppress(FileNotFoundError):
                    self._parts[path] = pyarrow.parquet.ParquetFile(path).read().to_pylist()
        return any(
            (row["device_id"], types_of(row)) == (gpu, dtype) and row["status"] != "pending"
            for rows in self._parts.values()
            for row in rows
        )

    def reasons(self, status, on=None):
        return {row["reason"] for row in self.rows(on) if row["status"] == status}

    def _ours(self, *signs):
        return self.hosts.processes(lambda p: any(word.startswith(signs) for word in p.cmdline()))


class Run:
    """A command of the real CLI, under way on a host."""

    def __init__(self, scene, host, arguments, deadline_s=PATIENCE_S, variables=()):
        self._scene, self._deadline_s = scene, deadline_s
        self._errors = host.file(f"errors{next(_numbers)}")
        command = host.fleetbench(*arguments, "--store", scene.store, "--deadline", deadline_s)
        self._began = time.monotonic()
        with self._errors.open("w") as errors:
            self._process = host.start(command, variables, stdout=errors, stderr=errors)

    @property
    def output(self):
        return self._errors.read_text()

    def until(self, condition):
        def has_happened():
            is_over = self._process.poll() is not None
            value = condition()
            assert value or not is_over, f"it ended first: {self.output}"
            return value

        return eventually(has_happened, PATIENCE_S)

    def reaches(self, host, *moments):
        """Waits until the host's cards have come to each CARD:WHEN."""
        self.until(lambda: {*moments} <= {moment for _, moment in log_of(host)})

    def signal(self, number):
        (command,) = self.until(psutil.Process(self._process.pid).children)
        command.send_signal(number)

    def ends(self, code, alone=True):
        """By itself, within its deadline, and with no traceback or process left behind."""
        self._process.wait(max(0, self._began + self._deadline_s - time.monotonic()))
        assert self._process.returncode == code, self.output
        assert "Traceback" not in self.output
        assert self._scene.hosts.token not in self.output
        if alone:
            self._scene.await_quiet()
        return self.output


def work(types):
    return ["--shape", "48x40x32", *(word for dtype in types for word in ("--dtype", dtype))]


def table(gpus=GPUS, types=TYPES, status="ok"):
    return {(gpu, dtype): status for gpu in gpus for dtype in types}


def types_of(row):
    is_usual = row["out_dtype"] in (row["dtype"], "int32")
    return row["dtype"] if is_usual else f"{row['dtype']}:{row['out_dtype']}"


def log_of(host):
    """When its stand-in cards came to each CARD:WHEN."""
    lines = host.file("log").read_text().split("\n")[:-1]
    return [(float(at), moment) for at, moment in map(str.split, lines)]
