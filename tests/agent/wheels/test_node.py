import os
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fleetbench.agent.cluster.environment import find_wheels
from fleetbench.agent.wheels import building, bundle, node
from fleetbench.api.wheels import build_wheels
from fleetbench.plumbing.errors import InputError, RunError

FILES = {
    "parcel/__init__.py": "x = 1",
    "nvidia/cu13/lib/libx.so": "x" * 100,
    "parcel-1.data/platlib/other.py": "",
    "parcel-1.data/data/lib/liby.so": "y",
    "parcel-1.data/scripts/tool": "",
}


def wheel(folder, name="parcel-1-py3-none-any.whl", files=FILES):
    with zipfile.ZipFile(folder / name, "w") as archive:
        for member, text in files.items():
            archive.writestr(member, text)
    return folder / name


def install(path, digest="abc"):
    node.install(digest, {path.name: list(bundle.chunks(path))}, bytes)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(bundle, "CHUNK_BYTES", 64)
    return tmp_path / "cache" / "wheels"


def test_wheels_are_laid_out_as_an_environment_and_come_first(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("LD_LIBRARY_PATH", "/theirs")
    monkeypatch.setenv(node.DIGEST, "abc")
    assert not node.is_installed("abc")
    install(wheel(tmp_path))
    node.activate()
    site = Path(sys.path[0])
    assert {path.name for path in site.iterdir()} == {"parcel", "nvidia", "other.py"}
    assert (site / "../../liby.so").read_text() == "y"
    assert os.environ["LD_LIBRARY_PATH"] == f"{site}/nvidia/cu13/lib:/theirs"


def test_nodes_that_share_a_home_may_race(folder, tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(install, [wheel(tmp_path)] * 8))
    assert node.is_installed("abc")
    assert [path.name for path in folder.iterdir()] == ["abc"]


def test_a_bundle_that_lost_a_file_is_sent_again(folder, tmp_path):
    install(wheel(tmp_path))
    next(folder.rglob("libx.so")).unlink()
    assert not node.is_installed("abc")
    install(wheel(tmp_path))
    assert node.is_installed("abc")


def test_a_damaged_wheel_is_named_and_leaves_nothing(folder, tmp_path):
    path = wheel(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"x = 1", b"x = 2"))
    with pytest.raises(RunError, match=f"{path.name} is damaged"):
        install(path)
    assert not any(folder.iterdir())


def test_a_bundle_that_is_long_unused_makes_room(folder, tmp_path):
    for digest in ("idle", "used"):
        install(wheel(tmp_path), digest)
    for prefix in folder.iterdir():
        os.utime(prefix, (time.time() - 40 * 86400,) * 2)
    assert node.is_installed("used")
    install(wheel(tmp_path), "new")
    assert {path.name for path in folder.iterdir()} == {"used", "new"}


def test_a_wheel_rebuilt_under_its_old_name_is_another_bundle(tmp_path):
    wheel(tmp_path)
    before = bundle.Bundle.of(tmp_path).digest()
    wheel(tmp_path, files=FILES | {"parcel/__init__.py": "x = 2"})
    assert bundle.Bundle.of(tmp_path).digest() != before


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("numpy-2.0-cp39-cp39-linux_x86_64.whl", "is not for Python 3"),
        ("parcel-2-py3-none-any.whl", "holds both parcel-1"),
        ("ray-2.61-py3-none-any.whl", "would hide the cluster's own Ray"),
        ("parcel (1).whl", "is not a valid wheel"),
    ],
)
def test_a_folder_that_would_not_work_is_refused(tmp_path, name, words):
    wheel(tmp_path)
    assert find_wheels(tmp_path) == tmp_path
    wheel(tmp_path, name)
    with pytest.raises(InputError, match=words):
        find_wheels(tmp_path)


def test_a_missing_folder_or_a_cut_wheel_is_refused(tmp_path, monkeypatch):
    assert find_wheels(None) is None
    monkeypatch.setenv("FLEETBENCH_WHEELS", str(tmp_path / "none"))
    with pytest.raises(InputError, match="there are no wheels in"):
        find_wheels(None)
    os.truncate(wheel(tmp_path), 50)
    with pytest.raises(InputError, match="is not a valid wheel"):
        find_wheels(tmp_path)


def test_nodes_get_their_extra_and_nothing_of_the_submitters():
    assert set(building.requirements(["cpu"])) == {"numpy", "ml-dtypes", "xxhash"}
    wanted = building.requirements(["cuda12"])
    assert {"pycuda", "nvidia-cublas-cu12", "numpy"} <= set(wanted)
    assert not {"ray", "duckdb", "nvidia-cublas", "pytest"} & set(wanted)


@pytest.mark.parametrize(
    ("extra", "python", "words"),
    [
        ([], None, "say what the nodes have"),
        ("cuda", None, "did you mean 'cuda1"),
        (["cuda12", "CUDA13"], None, "cannot share a folder"),
        ("cpu", "python2.9", "python2.9 is not a Python"),
        ("cpu", None, "holds wheels already"),
    ],
)
def test_a_bad_request_to_build_gets_one_line(tmp_path, extra, python, words):
    wheel(tmp_path)
    with pytest.raises(InputError, match=words):
        build_wheels(tmp_path, extra, python=python)
