import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]

FORK_WHILE_MULTIPLYING = """
import subprocess
from concurrent.futures import ThreadPoolExecutor

from fleetbench.agent.ops.gemm import GemmProcedure
from fleetbench.plumbing.child import Child
from tests.cases import gemm

subprocess._USE_VFORK = False  # as importing dpctl leaves it
case = gemm("fp32", "512x512x512", "vector")
with ThreadPoolExecutor(1) as pool:
    problems = [pool.submit(GemmProcedure.timed_problem, case) for _ in range(60)]
    while not problems[-1].done():
        Child("builtins:print").end()
print(len([problem.result() for problem in problems]))
"""


def test_a_compiler_may_start_while_a_reference_is_computed(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")  # it is their pool that a fork can hang
    command = [sys.executable, "-c", FORK_WHILE_MULTIPLYING]
    ended = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert ended.stdout == "60\n", ended.stderr
