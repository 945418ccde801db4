import pytest

from fleetbench.plumbing.errors import RunError
from fleetbench.schedulers.hold_queue import MOST_PENDING, HoldQueue, Need
from fleetbench.schedulers.holds import Capacity, Holder, HoldState, Phase
from tests.schedulers import simulated

IDLE, FULL = Capacity(8, 8, 0, "p"), Capacity(8, 0, 1, "p")


class Table(Holder):
    """Nothing starts until a test says so."""

    has_gangs = False

    def __init__(self, **nodes):
        super().__init__("run")
        self.nodes, self.asks, self.started, self.now, self.refusal = nodes, {}, {}, 0.0, None

    def queue(self, most=8, need=Need.GPUS):
        return HoldQueue(self, dict.fromkeys(self.nodes, need), most, 100, lambda: self.now)

    def polled(self, queue, after_s=20):
        self.now += after_s
        queue.poll()
        return sorted((ask.gpus, ask.nodes) for ask in self.asks.values())

    def start(self, queue, node, phase=Phase.STARTED):
        name = next(name for name, ask in self.asks.items() if node in ask.nodes)
        self.started[name] = HoldState(phase, node, "it broke")
        before = {*queue.running.values()}
        queue.poll()
        (hold,) = {*queue.running.values()} - before
        return hold

    def capacities(self):
        return dict(self.nodes)

    def submit(self, name, ask):
        if self.refusal:
            raise RunError(self.refusal)
        self.asks[name] = ask

    def states(self):
        return dict.fromkeys(self.asks, HoldState(Phase.PENDING)) | self.started

    def release(self, names):
        for name in names:
            self.asks.pop(name, None)

    open = close = None


def test_a_few_holds_cover_every_node_once():
    table = Table(**{f"n{at}": FULL for at in range(1200)})
    asks = table.polled(table.queue(most=120))
    assert len(asks) == MOST_PENDING
    assert sorted(node for _, nodes in asks for node in nodes) == sorted(table.nodes)


def test_holds_that_wait_or_run_never_exceed_max_nodes():
    table = Table(**{f"n{at}": IDLE for at in range(10)})
    table.polled(queue := table.queue(most=2))
    table.start(queue, "n0")
    (_, (_, waiting)) = sorted(table.polled(queue), key=lambda ask: "n0" not in ask[1])
    assert sorted(waiting) == sorted(table.nodes.keys() - {"n0"})


@pytest.mark.parametrize(
    ("free", "jobs", "asked"), [(8, 0, 8), (3, 2, 3), (0, 1, 8), (0, 2, 4), (0, 8, 1), (0, 0, 8)]
)
def test_a_hold_asks_for_no_more_than_comes_free_at_once(free, jobs, asked):
    table = Table(n1=Capacity(8, free, jobs, "p"))
    assert table.polled(table.queue()) == [(asked, ("n1",))]


def test_a_free_node_is_not_kept_waiting_by_the_hold_for_a_busy_one():
    table = Table(busy=FULL, other=FULL._replace(pool="q"))
    assert table.polled(queue := table.queue(most=1)) in ([(8, ("busy",))], [(8, ("other",))])
    (waiting,) = table.nodes.keys() - {next(iter(table.asks.values())).nodes[0]}
    table.nodes[waiting] = table.nodes[waiting]._replace(free=8)
    assert table.polled(queue) == [(8, (waiting,))]


def test_a_node_whose_holds_fail_is_given_up_and_only_failures_everywhere_end_the_run():
    table = Table(broken=IDLE, other=FULL._replace(pool="q"))
    queue = table.queue()
    for _ in range(3):
        table.polled(queue, 100)
        queue.finish(table.start(queue, "broken", Phase.FAILED), [], is_useful=False)
        queue.check()
    assert table.polled(queue, 100) == [(8, ("other",))]
    assert queue.failures == {"broken": "it broke"}
    queue.finish(table.start(queue, "other", Phase.FAILED), [], is_useful=False)
    with pytest.raises(RunError, match="no hold has worked; on broken, it broke"):
        queue.check()


def test_a_refusal_is_an_error_only_if_no_hold_was_ever_accepted():
    table = Table(n1=FULL)
    table.polled(queue := table.queue())
    table.refusal = "too many jobs"
    queue.finish(table.start(queue, "n1"), [], is_useful=True)
    assert table.polled(queue) == []
    queue.check()
    assert queue.why_not("n1") == "no hold was accepted: too many jobs"
    table.polled(another := table.queue())
    with pytest.raises(RunError, match="too many jobs"):
        another.check()
    table.refusal = None
    assert table.polled(queue, 100) == [(8, ("n1",))]


def test_without_gangs_no_node_is_held_while_its_partners_are_busy():
    table = Table(n1=IDLE, n2=IDLE, n3=FULL)
    assert table.polled(queue := table.queue(need=Need.TOGETHER)) == []
    assert table.polled(queue, 100) == [(8, ("n1", "n2"))]


def test_the_recipe_for_full_clusters_reaches_every_gpu_of_a_small_one():
    cluster = simulated.Cluster(24, seed=1)
    list(simulated.all_the_time(cluster, days=4))
    assert cluster.share_verified(7 * simulated.DAY) == 1
    assert cluster.held_gpu_s < 0.001 * 24 * simulated.GPUS * 4 * simulated.DAY
