"""Faults on the submitter's side: signals, a full disk, and company in the store."""

import contextlib
import json
import random
import signal
import time

import pytest

from tests import standin
from tests.faults.scene import GPUS, TYPES, Run, log_of, table, types_of, work

pytestmark = pytest.mark.slow

MANY = [*TYPES, "fp16:fp32", "bf16:fp32", "fp32"]
SLOWLY = ",".join(f"*:{dtype}=slow" for dtype in MANY)
MOST_LOST_S = 5


def hold_after_fp16(scene, other_faults=""):
    scene.misbehave(f"*:bf16=hold,{other_faults}")
    run = scene.submit("--timeout", "1h")
    run.until(lambda: all(scene.has(gpu, "fp16") for gpu in GPUS))
    return run


def test_a_full_disk_and_then_ctrl_c_keep_what_had_arrived_and_resume_erases_no_fault(scene):
    scene.head.file(scene.store).mkdir()
    scene.head.run(["mount", "-t", "tmpfs", "-o", "size=2m", "none", scene.store], check=True)
    run = hold_after_fp16(scene, "0:fp16=wrong")
    ballast = scene.head.file(scene.store) / "ballast"
    with contextlib.suppress(OSError):
        ballast.write_bytes(bytes(2**21))
    scene.misbehave("")
    assert "No space left on device" in run.ends(3).splitlines()[-1]
    whole = table() | table(["GPU-n1-0", "GPU-n2-0"], ["fp16"], "wrong")
    assert scene.statuses() == whole | table(types=TYPES[1:], status="pending")

    ballast.unlink()
    scene.misbehave("*:int8=hold")
    run = scene.submit("--resume", "latest")
    run.until(lambda: all(scene.has(gpu, "bf16") for gpu in GPUS))
    run.signal(signal.SIGINT)
    run.ends(1)
    assert scene.statuses() == whole | table(types=["int8"], status="pending")

    scene.misbehave("")
    scene.submit("--resume", "latest").ends(1)
    assert scene.statuses() == whole


def finished(scene):
    """When each case ended, which is before its card came to its next moment."""
    ends = {}
    for host in (scene.n1, scene.n2):
        under_way = {}
        for at, moment in log_of(host):
            card, _, when = moment.partition(":")
            if under_way.get(card) in MANY and when != "open":
                ends.setdefault((f"GPU-{host.name}-{card}", under_way[card]), at)
            under_way[card] = when
    return ends


def test_kill_9_at_random_moments_loses_seconds_at_most_and_resume_completes_the_run(scene):
    chance = random.Random(6)
    kept, due = {}, set()
    # Each pause is a moment chosen at random, and nothing waits on it. The second kill falls in
    # the start of a resume, and the last long enough after some results for them to be due.
    for number, (earliest_s, latest_s) in enumerate([(0, 3), (0, 3), (7, 9)]):
        scene.clear_logs()
        # The case that holds keeps the run from ending, and saves work for the last round.
        scene.misbehave(f"{SLOWLY},*:{MANY[-1 if number == 2 else 3]}=hold")
        flags = ("--resume", "latest") if number else ("--timeout", "1h")
        run = scene.submit(*flags, types=MANY)
        if number != 1:
            run.reaches(scene.n1, "0:open")
        if number == 2:
            run.until(lambda: finished(scene))
        time.sleep(chance.uniform(earliest_s, latest_s))
        killed_at = time.time()
        run.signal(signal.SIGKILL)
        run.ends(-signal.SIGKILL)

        assert scene.statuses().keys() == table(types=MANY).keys()
        stored = {(r["device_id"], types_of(r)): r for r in scene.rows() if r["status"] == "ok"}
        due |= {key for key, at in finished(scene).items() if at < killed_at - MOST_LOST_S}
        assert due <= stored.keys()
        assert all(stored[key]["measured_at"] == row["measured_at"] for key, row in kept.items())
        kept = stored
    assert due
    scene.misbehave("")
    scene.submit("--resume", "latest").ends(0)
    assert scene.statuses() == table(types=MANY)


def test_two_runs_share_a_store_and_a_report_meanwhile_sees_every_row_once(scene):
    reader = """if True:
        import json, pathlib, sys, fleetbench
        while True:
            is_last = pathlib.Path(sys.argv[1], "stop").exists()
            sql = "SELECT count(*) AS n, count(*) FILTER (status = 'ok') AS ok FROM results"
            print(json.dumps(fleetbench.query(sql, store=sys.argv[1])[0]), flush=True)
            if is_last:
                break
    """
    cluster = hold_after_fp16(scene)
    own = standin.environment("L4", "head", f"@{scene.head.disk}/faults")
    scene.head.misbehave("*:bf16=hold")
    local = Run(scene, scene.head, ["run", "--timeout", "1h", *work(TYPES)], variables=own)
    local.until(lambda: scene.has("GPU-head-0", "fp16"))
    report = scene.head.run(scene.head.fleetbench("report", "coverage", "--store", scene.store))
    assert (report.returncode, "pending" in report.stdout) == (1, True), report.stderr

    seen = scene.head.file("seen")
    with seen.open("w") as output:
        command = [scene.head.python, "-W", "error::UserWarning", "-c", reader, scene.store]
        reading = scene.head.start(command, stdout=output)
    cluster.until(seen.read_text)
    for host in (scene.head, scene.n1, scene.n2):
        host.misbehave("*:int8=slow,*:close=slow")
    local.ends(0, alone=False)
    cluster.ends(0)
    (scene.head.file(scene.store) / "stop").touch()
    assert reading.wait(60) == 0

    gpus = [*GPUS, "GPU-head-0"]
    counts = [json.loads(line) for line in seen.read_text().splitlines()]
    assert {count["n"] for count in counts} == {len(table(gpus))}
    verified = [count["ok"] for count in counts]
    assert (verified[0], verified[-1]) == (len(gpus), len(table(gpus)))
    assert verified == sorted(verified)
    assert scene.statuses() == table(gpus)
    assert len({row["run_id"] for row in scene.rows()}) == 2
