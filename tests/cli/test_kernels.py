from pathlib import Path

import pytest

from fleetbench.kernels.tuning import read_tuning


def test_list_shows_fp8_on_ada_and_not_on_ampere_within_100_columns(cli):
    rows = cli("kernels list --arch sm_80 --arch SM_89 --format json").rows
    assert {row["arch"] for row in rows if row["dtype"] == "fp8_e4m3"} == {"sm_89"}
    assert max(map(len, cli("kernels list").out.splitlines())) <= 100


def test_list_says_that_a_newer_card_has_no_native_matrix_kernel(cli):
    rows = cli("kernels list --arch sm_100 --format json").rows
    assert {row["native"] for row in rows if row["pipe"] == "matrix"} == {False}


def test_build_writes_a_binary_for_each_kernel(cli):
    rows = cli("kernels build --arch sm_75 --out cubins --format json").rows
    binaries = [path.read_bytes() for path in Path("cubins").iterdir()]
    assert len(set(binaries)) == len(rows) > 1
    assert all(binary.startswith(b"\x7fELF") for binary in binaries)


def test_tune_writes_a_file_that_a_run_takes_and_keeps_its_other_entries(cli, stand_in):
    stand_in("A100")
    for dtype in ("bf16", "int8"):
        reply = cli(f"kernels tune --dtype {dtype} --shape 32x32x32 --budget 0.2s --format json")
        assert reply.rows[0]["case_id"] == f"gemm-{dtype}-32x32x32-tn"
    assert [key[:2] for key in read_tuning(Path("tuning.toml"))] == [
        ("sm_80", "bf16"),
        ("sm_80", "int8"),
    ]
    assert cli("run --dtype bf16 --shape 32x32x32 --tuning tuning.toml").exit_code == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kernels list --arch a100", "unknown architecture 'a100'"),
        ("kernels build --arch sm_80 --out notes/cubins", "cannot make the folder"),
        ("kernels tune --out notes", "notes is not valid TOML"),
        ("kernels tune --suite burn", "a burn cannot be tuned"),
        ("kernels tune --budget soon", "budget 'soon' is not a duration"),
    ],
)
def test_bad_input_is_one_line_and_harms_no_file(cli, words, message):
    Path("notes").write_text("my notes")
    reply = cli(words)
    (line,) = reply.err.splitlines()
    assert (reply.exit_code, message in line) == (2, True)
    assert Path("notes").read_text() == "my notes"


def test_tune_names_a_busy_gpu(cli, stand_in):
    stand_in("A100", faults="0:open=busy")
    reply = cli("kernels tune --dtype bf16")
    assert (reply.exit_code, "shared with 1 other program" in reply.err) == (3, True)
