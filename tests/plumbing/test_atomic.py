import errno
import os

import pytest

from fleetbench.plumbing import atomic


def test_a_replaced_file_keeps_its_mode_and_an_open_reader_its_content(tmp_path):
    path = tmp_path / "page.html"
    atomic.write(path, b"old")
    path.chmod(0o640)
    with path.open("rb") as reader:
        atomic.write(path, b"new")
        assert reader.read() == b"old"
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


def test_a_failed_write_leaves_only_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    path = tmp_path / "page.html"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="full"):
        atomic.write(path, b"new", durable=True)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_checking_a_folder_leaves_no_file_and_fails_as_a_write_would(tmp_path):
    atomic.check_writable(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileNotFoundError):
        atomic.check_writable(tmp_path / "absent")
