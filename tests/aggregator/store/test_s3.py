"""The store on a real S3 server."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pyarrow import fs

import fleetbench
from fleetbench.aggregator.store import parquet, s3, s3_cache, s3_endpoint
from fleetbench.aggregator.store.files import Store
from fleetbench.cli import main
from fleetbench.plumbing.errors import InputError, RunError
from tests.aggregator.history import History
from tests.aggregator.newer_release import check_added_column
from tests.aggregator.seaweed import BUCKET, Seaweed
from tests.tools import need

pytestmark = pytest.mark.slow
FLEETBENCH = [sys.executable, "-m", "fleetbench.cli"]
NAME = "runs/a/settings.json"
SEALED = parquet.seal_json({"tag": "night"})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Seaweed(need("seaweedfs"), tmp_path_factory.mktemp("s3"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in server.environment.items():
                patch.setenv(name, value)
            server.wait()
            yield server
    finally:
        server.close()


@pytest.fixture
def url(server, tmp_path, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_CACHE", str(tmp_path / "cache"))
    return f"s3://{BUCKET}/{secrets.token_hex(4)} [é]=1"


@pytest.fixture
def downloads(monkeypatch):
    names, get = [], s3.Bucket._get
    monkeypatch.setattr(s3.Bucket, "_get", lambda self, n: names.append(n) or get(self, n))
    return names


def overwrite(server, url, name, data):
    with server.client().open_output_stream(f"{url.removeprefix('s3://')}/{name}") as stream:
        stream.write(data)


def test_files_are_listed_read_and_discarded(url):
    store = Store(url + "/")
    store.check_writable("runs")
    for name in ("runs/b/1.parquet", "runs/b/.1.parquet", "runs-old/1.parquet", NAME):
        store.create(name, name.encode())
    store.check_readable()
    assert store.list("runs") == [NAME, "runs/b/1.parquet"]
    assert store.list_parquet("runs") == ["runs/b/1.parquet"]
    assert store.list("results") == []
    assert Store(url).read(NAME) == NAME.encode()
    store.discard(NAME, "runs/never")
    assert store.list("runs") == ["runs/b/1.parquet"]
    with pytest.raises(FileNotFoundError):
        store.read(NAME)


def test_a_file_is_never_replaced(url):
    Store(url).create(NAME, SEALED)
    with pytest.raises(RunError, match="never replaced"):
        Store(url).create(NAME, b"other")
    assert Store(url).read(NAME) == SEALED


def test_a_large_file_arrives_whole(url):
    data = os.urandom(25 * 2**20)  # an upload in several parts
    Store(url).create(NAME, data)
    assert Store(url).read(NAME) == data


def test_a_file_is_downloaded_once(url, downloads):
    Store(url).create(NAME, SEALED)
    for _ in range(3):
        store = Store(url)
        store.prefetch(store.list("runs"))
        assert Path(store.local_path(NAME)).read_bytes() == store.read(NAME) == SEALED
    assert downloads == [NAME]


def test_many_files_are_fetched_side_by_side(url, monkeypatch):
    store, meeting, get = Store(url), threading.Barrier(8), s3.Bucket._get
    for number in range(8):
        store.create(f"runs/{number}", SEALED)

    def get_together(self, name):
        meeting.wait(30)
        return get(self, name)

    monkeypatch.setattr(s3.Bucket, "_get", get_together)
    store.prefetch([*store.list("runs"), "runs/gone"])
    assert {store.read(name) for name in store.list("runs")} == {SEALED}


@pytest.mark.parametrize("damaged", [b"", SEALED[:-20], SEALED.replace(b"night", b"might")])
def test_a_damaged_copy_heals(url, damaged):
    Store(url).create(NAME, SEALED)
    Path(Store(url).local_path(NAME)).write_bytes(damaged)
    assert Path(Store(url).local_path(NAME)).read_bytes() == SEALED


def test_a_file_that_is_restored_on_the_server_is_read_anew(server, url):
    for data in (SEALED.replace(b"night", b"might"), SEALED, parquet.seal_json({"tag": "day"})):
        overwrite(server, url, NAME, data)
        assert Store(url).read(NAME) == data


def test_readers_share_a_cache_that_is_being_damaged(url):
    Store(url).create(NAME, SEALED)
    copy = Path(Store(url).local_path(NAME))
    with ThreadPoolExecutor(8) as pool:
        for _ in range(5):
            copy.write_bytes(b"rot")
            assert set(pool.map(lambda _: Store(url).read(NAME), range(8))) == {SEALED}
    assert list(copy.parent.iterdir()) == [copy]


def test_the_cache_drops_what_is_old_or_too_much_but_nothing_in_use(url, monkeypatch):
    store, kept = Store(url), {}
    for days in (0, 0.5, 2, 3, 40):
        store.create(f"runs/{days}", SEALED)
        kept[days] = Path(store.local_path(f"runs/{days}"))
        os.utime(kept[days], (time.time() - days * 86400,) * 2)
    for room, left in ((9, [0, 0.5, 2, 3]), (3, [0, 0.5, 2]), (0, [0, 0.5])):
        monkeypatch.setattr(s3_cache, "_MAX_BYTES", room * len(SEALED))
        Store(url).check_readable()
        assert [days for days, path in kept.items() if path.exists()] == left
    assert store.read("runs/40") == SEALED


def test_a_cache_that_cannot_be_made_is_done_without(url, monkeypatch):
    monkeypatch.setenv("FLEETBENCH_CACHE", f"{os.devnull}/cache")
    Store(url).create(NAME, SEALED)
    assert Store(url).read(NAME) == SEALED


def test_a_profile_gives_the_keys(server, url, tmp_path):
    Store(url).create("runs/a/note", b"")
    keys = f"[lab]\naws_access_key_id = reader\naws_secret_access_key = {server.secret}\n"
    (tmp_path / "keys").write_text(keys)
    variables = {k: v for k, v in os.environ.items() if "ACCESS_KEY" not in k} | {
        "AWS_PROFILE": "lab",
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "keys"),
    }
    # In a new process, since AWS's library reads these files once.
    command = [*FLEETBENCH, "runs", "--store", url, "--format", "json"]
    assert json.loads(subprocess.check_output(command, env=variables)) == []


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("AWS_ACCESS_KEY_ID", "NOBODY123", "does not know the access key"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2", "refuses the secret key"),
        ("AWS_ACCESS_KEY_ID", "reader", "cannot write to the store .* denies access"),
        ("AWS_ACCESS_KEY_ID", "", "denies access; check that credentials are set"),
    ],
)
def test_wrong_keys_are_named_and_not_shown(server, url, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=words) as caught:
        Store(url).check_writable("runs")
    assert not any(secret in str(caught.value) for secret in (server.secret, value or "\n"))


def test_a_missing_bucket_is_named_and_not_made(server, url):
    for check in (Store.check_readable, Store.check_writable):
        for missing in ("s3://flete", "s3://flete/results"):
            with pytest.raises(InputError, match=f"{missing}: .* has no such bucket"):
                check(Store(missing))
    assert server.client().get_file_info("flete").type == fs.FileType.NotFound


def test_a_missing_prefix_is_no_store(url):
    with pytest.raises(InputError, match="there is no store at"):
        Store(url).check_readable()


@pytest.mark.parametrize("listens", [False, True])
def test_an_endpoint_that_does_not_answer_is_named(url, monkeypatch, listens):
    monkeypatch.setattr(s3_endpoint, "_STALL_S", 1)
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        if listens:
            mute.listen()
        address = f"http://127.0.0.1:{mute.getsockname()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        with pytest.raises(RunError, match=f"{address} does not answer"):
            Store(url).check_readable()


def test_a_run_outlives_a_pause_of_the_server_but_a_reader_is_told(server, url, monkeypatch):
    Store(url).create(NAME, SEALED)  # with the usual timeout, in case the server is busy
    monkeypatch.setattr(s3_endpoint, "_STALL_S", 1)
    writer, reader = Store(url), Store(url)
    writer.check_writable("runs")
    server.process.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            written = pool.submit(writer.create, "runs/later", SEALED)
            with pytest.raises(RunError, match="does not answer"):  # and not "damaged"
                reader.read(NAME)
            time.sleep(3)
        finally:
            server.process.send_signal(signal.SIGCONT)
        written.result()
    assert reader.read("runs/later") == SEALED


def test_every_command_works_on_a_bucket(server, url, stand_in, tmp_path, monkeypatch, capfd):
    monkeypatch.setenv("FLEETBENCH_STORE", url)
    monkeypatch.chdir(tmp_path)
    work, said = "--dtype bf16 --dtype fp16 --shape 64x64x64", []

    def cli(words, *more, exits=0):
        exit_code = main([*words.split(), *more])
        said.extend(capfd.readouterr())
        assert exit_code == exits, said[-2:]
        return said[-2]

    def column(name, words, *more, exits=0):
        return [row[name] for row in json.loads(cli(f"{words} --format json", *more, exits=exits))]

    stand_in("A100", faults="0:fp16=hang")
    with subprocess.Popen([*FLEETBENCH, "run", *work.split(), "--tag", "cut"]) as process:
        while not Store(url).list("runs", "-part.parquet") and process.poll() is None:
            time.sleep(0.2)
        try:
            assert column("finished", "runs") == [False]
            cli("run --resume cut", exits=3)  # it is still under way
        finally:
            process.kill()
    stand_in("A100")
    cli("run --resume cut")
    assert column("status", "query", "FROM results") == ["ok", "ok"]
    assert Store(url).list_parquet("runs") == []

    stand_in("A100", faults="0:bf16=wrong")
    pages = "--html page.html --prometheus metrics.prom"
    cli(f"submit --all-nodes --address local {work} --tag night {pages}", exits=1)
    assert 'kind="corruption"} 1' in Path("metrics.prom").read_text()
    assert column("kind", "report regressions", exits=1) == ["corruption"]
    assert column("verdict", "report nodes", exits=1) == ["fail"]
    assert "fp16" in cli("compare cut night", exits=1)
    assert "GPU-here-0" in cli("report device GPU-here-0", exits=1)
    cli("report coverage", exits=1)
    cli("report html --out again.html", exits=1)
    assert "GPU-here-0" in Path("again.html").read_text()
    cli("accept GPU-here-0")
    assert column("kind", "report regressions") == []
    cli("retire GPU-here-0")
    assert column("state", "query", "FROM devices") == ["retired"]

    Path("old.csv").write_text("node,device_id,dtype,tflops\nn9,GPU-9,fp32,14.1\n")
    for _ in range(2):
        cli("import old.csv --sku V100 --measured-at 2025-01-02 --shape 8192x8192x8192 --tag old")
    assert column("tag", "runs") == ["old", "cut", "night"]

    store = Store(url)
    stored = [store.read(name) for name in store.list("runs")]
    assert stored
    assert server.secret not in "".join((*said, *map(bytes.decode, stored)))


@pytest.mark.matrix  # tests/schemas/test_columns.py runs it on a folder
def test_files_with_and_without_a_new_column_are_read_together(url, tmp_path):
    check_added_column(url, tmp_path)


def test_a_second_report_fetches_nothing(url, downloads, stand_in):
    stand_in("L4")
    assert main(["run", "--dtype=bf16", "--shape=64x64x64", "--store", url]) == 0
    main(["report", "findings", "--store", url])
    assert any(name.endswith("settings.json") for name in downloads)
    downloads.clear()
    main(["report", "findings", "--store", url])
    assert downloads == []


def test_a_report_that_loses_a_file_to_prune_looks_again(url, monkeypatch):
    past = History(url)
    for night in range(40):
        past.add(range(4), night).add(0, night, 100 - 20 * (night > 30))
    before = fleetbench.findings(past.save()).rows
    prefetch = Store.prefetch

    def prune_first(store, names):
        monkeypatch.setattr(Store, "prefetch", prefetch)
        with monkeypatch.context() as other_machine:
            other_machine.setenv("FLEETBENCH_CACHE", os.environ["FLEETBENCH_CACHE"] + "-other")
            assert fleetbench.prune("1d", url).removed
        prefetch(store, names)

    monkeypatch.setenv("FLEETBENCH_CACHE", os.environ["FLEETBENCH_CACHE"] + "-cold")
    monkeypatch.setattr(Store, "prefetch", prune_first)
    after = fleetbench.findings(url)
    assert (after.rows, after.damaged, len(before)) == (before, (), 2)
    assert Store(url).list_parquet("results") == ["results/0.pruned-00001.parquet"]
