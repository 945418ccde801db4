import contextlib
import os
import pty
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

import fleetbench

SMALL = "--shape 64x64x64"
COMMAND = [sys.executable, "-m", "fleetbench.cli"]


@pytest.mark.slow
def test_submit_measures_the_cpu_through_a_private_ray_and_says_so(cli):
    if not all(target.device.is_cpu for target in fleetbench.doctor().targets):
        pytest.skip("this machine has a GPU")
    reply = cli(f"submit --all-nodes --address local --suite quick {SMALL}")
    assert reply.exit_code == 0
    assert "a private Ray" in reply.err
    assert "No GPU was found, so fleetbench measures the CPU" in reply.err
    assert "gemm-fp32-vector-64x64x64-tn numpy" in reply.out
    assert reply.out.endswith("1 verified, 2 unsupported. No findings.\n")
    assert "Speed is not judged yet" in reply.out
    assert cli("report coverage --run latest") == (0, reply.out, "")


def test_with_no_gpu_the_unsupported_cases_get_one_line_and_it_says_what_to_try(cli):
    if not all(target.device.is_cpu for target in fleetbench.doctor().targets):
        pytest.skip("this machine has a GPU")
    reply = cli(f"run {SMALL} --iterations 3")
    (line,) = (line for line in reply.out.splitlines() if "unsupported:" in line)
    assert " cases, which " in line
    assert "gemm-bf16" not in reply.out
    assert "gemm-bf16" in cli("report coverage --format csv").out
    assert "fleetbench gate" in reply.err
    assert (
        "fleetbench gate" not in cli(f"run {SMALL} --iterations 3 --dtype fp32 --backend cpu").err
    )


def test_an_address_that_does_not_answer_is_one_line_and_exit_3(cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        reply = cli(f"submit --all-nodes --address 127.0.0.1:{deaf.getsockname()[1]}")
    (line,) = reply.err.splitlines()
    assert (reply.exit_code, "no Ray cluster answers" in line) == (3, True)
    assert not list(Path().iterdir())


def test_a_wrong_result_exits_1_and_names_the_gpu(cli, stand_in):
    stand_in("A100,A100", faults="1:bf16=wrong")
    reply = cli(f"run --dtype bf16 --dtype fp8_e4m3 {SMALL}")
    table, findings = reply.out.split("Findings\n")
    assert reply.exit_code == 1
    assert table.startswith("A100-SXM4-80GB: 2 GPUs on 1 node\n")
    assert "unsupported: gemm-fp8_e4m3-64x64x64-tn" in table
    assert f"{socket.gethostname()}  GPU-here-1 at 0000:02:00.0" in findings
    assert "GPU-here-0" not in findings
    assert "4/4  1 ok, 1 wrong, 2 unsupported" in reply.err
    assert "\x1b" not in reply.out + reply.err


def test_flags_reach_the_rows_and_json_is_all_of_stdout(cli, stand_in, monkeypatch):
    stand_in("NVIDIA Z9,L4")
    Path("skus.csv").write_text("sku,driver_name,fp16\nZ9,NVIDIA Z9,100\n")
    monkeypatch.setenv("FLEETBENCH_SKUS", "skus.csv")
    work = "--dtype fp16:fp32 --shape 8x16x32 --batch 2 --layout nt --alpha 2 --beta 1 --seed 5"
    how = "--iterations 3 --impl both --kernel-arch sm_80 --sku Z9 --tag mine --store s"
    reply = cli(f"run {work} {how} --format json")
    name = "gemm-fp16:fp32-8x16x32-nt-batch2-alpha2-beta1-iterations3-seed5"
    assert reply.exit_code == 0
    assert [(row["sku"], row["case_id"], row["impl"]) for row in reply.rows] == [
        ("Z9", name, "cublaslt"),
        ("Z9", f"{name}@sm_80", "fleetbench"),
    ]
    sql = "SELECT tag, iterations, borrowed, pct_of_peak / tflops FROM results ORDER BY case_id"
    rows = [tuple(row.values()) for row in cli("query --store s --format json", sql).rows]
    assert rows == [("mine", 3, False, pytest.approx(1)), ("mine", 3, True, pytest.approx(1))]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_what_arrived_and_leaves_the_rest_pending(stand_in, how):
    stand_in("A100", faults="0:fp16=hang")
    command = [*COMMAND, *f"run --dtype bf16 --dtype fp16 {SMALL}".split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        try:
            store = Path(os.environ["FLEETBENCH_STORE"])
            while process.poll() is None and not list(store.glob("runs/*/*-part.parquet")):
                time.sleep(0.1)
            os.killpg(process.pid, how)  # the whole group, as a terminal does
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1
    assert "Interrupted" in err
    assert "Traceback" not in err
    assert out.endswith("1 verified, 1 missing.\n1 device not measured.\n")
    rows = fleetbench.query("SELECT status FROM results ORDER BY case_id")
    assert rows == [{"status": "ok"}, {"status": "pending"}]


def test_a_terminal_gets_a_live_bar_and_stdout_stays_clean(stand_in, monkeypatch):
    stand_in("A100")
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    command = [*COMMAND, *f"run --dtype bf16 {SMALL}".split()]
    seen = b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # which is how Linux says that it was closed
            while chunk := os.read(screen, 4096):
                seen += chunk
        out = process.stdout.read()
    os.close(screen)
    assert process.returncode == 0
    assert b"\x1b[2K" in seen
    assert b"1/1  1 ok" in seen
    assert out.startswith(b"A100-SXM4-80GB")
    assert b"\x1b" not in out


def test_a_burn_ends_on_its_rate_over_time(cli, stand_in):
    stand_in("A100")
    reply = cli("run --suite burn --duration 0.5s --shape 128x128x128")
    assert reply.exit_code == 0
    assert "GPU-here-0" in reply.out.partition("Rate over the burn")[2]
    assert "Rate over the burn" not in cli(f"run --dtype bf16 {SMALL}").out
