from pathlib import Path

import pytest

from fleetbench.kernels.tuning import read_tuning
from tests.tools import need


def test_list_shows_fp8_on_ada_and_not_on_ampere_within_100_columns(cli):
    rows = cli("kernels list --arch sm_80 --arch SM_89 --format json").rows
    assert {row["arch"] for row in rows if row["dtype"] == "fp8_e4m3"} == {"sm_89"}
    assert max(map(len, cli("kernels list").out.splitlines())) <= 100


def test_list_says_that_a_newer_card_has_no_native_matrix_kernel(cli):
    rows = cli("kernels list --arch sm_100 --format json").rows
    assert {row["native"] for row in rows if row["pipe"] == "matrix"} == {False}


def test_list_shows_fp8_on_navi4_and_says_what_another_amd_card_is_left_without(cli):
    reply = cli("kernels list --arch gfx1201 --arch gfx942:sramecc+:xnack- --format json")
    assert {row["arch"] for row in reply.rows} == {"gfx1201", "gfx942"}
    assert {row["arch"] for row in reply.rows if row["dtype"] == "fp8_e4m3"} == {"gfx1201"}
    assert (
        "gfx942 has no matrix kernel of ours for fp64, fp32, tf32, fp16, bf16, int8;" in reply.err
    )


@pytest.mark.slow
def test_build_writes_a_code_object_and_its_disassembly_for_each_amd_kernel(cli):
    need("hip")
    rows = cli("kernels build --arch gfx942 --out built --format json").rows
    assert len(list(Path("built").glob("*.hsaco"))) == len(rows) == 5
    assert "v_fma" in Path("built/gfx942-gemm-fp64-vector.s").read_text()


@pytest.mark.slow
def test_build_without_rocm_names_the_cure(cli, monkeypatch, tmp_path):
    need("hip")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    reply = cli("kernels build --arch gfx942")
    if reply.exit_code == 0:
        pytest.skip("the system's loader finds ROCm without ROCM_PATH")
    (line,) = reply.err.splitlines()
    assert (reply.exit_code, "install ROCm, or set ROCM_PATH" in line) == (3, True)


@pytest.mark.slow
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


def test_tune_keeps_what_it_finds_on_a_narrow_shape_for_that_shape(cli, stand_in):
    stand_in("A100")
    assert cli("kernels tune --dtype fp32 --shape 64x2x512 --budget 0.1s").exit_code == 0
    (key,) = read_tuning(Path("tuning.toml"))
    assert key.shape == (64, 2, 512)


def test_tune_searches_the_wmma_kernel_on_navi4(cli, stand_in):
    stand_in("Navi4")
    reply = cli("kernels tune --dtype fp8_e4m3 --shape 32x32x32 --budget 0.2s --format json")
    ((key, config),) = read_tuning(Path("tuning.toml")).items()
    assert (reply.exit_code, key[:2], config.family) == (0, ("gfx1201", "fp8_e4m3"), "gemm_wmma")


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
