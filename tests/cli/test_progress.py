from fleetbench.cli.progress import PlainLines
from fleetbench.schemas.plan import Result
from tests.aggregator.made_up import BF16, gpu, ok


def test_a_log_gets_few_lines_a_sign_of_life_and_the_end(capsys):
    plan, now = tuple(gpu(index=index) for index in range(8)), 0
    progress = PlainLines(clock=lambda: now)
    progress.planned("r", plan)
    for now in range(1, 100):
        progress.advanced([Result(plan[0], BF16, ok(1.0))] if now <= 7 or now == 72 else [])
    assert capsys.readouterr().err.splitlines() == [
        "Run r: 1 case on 8 devices of 1 node.",
        "  0:05  5/8  5 ok",
        "  0:10  7/8  7 ok",
        "  1:10  7/8  7 ok",
        "  1:12  8/8  8 ok",
    ]
