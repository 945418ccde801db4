"""What is settled before any request is made."""

import contextlib
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from fleetbench.aggregator.store.files import Store
from fleetbench.aggregator.store.s3_endpoint import Endpoint
from fleetbench.plumbing.errors import FleetbenchError, InputError

HERE = "http://127.0.0.1:1"


@pytest.fixture(autouse=True)
def config(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ENDPOINT_URL", HERE)
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hunter2@fleet/a",
        "s3://key:a/hunter2@fleet/a",
        "s3://fleet/a?secret_key=hunter2",
        "s3://",
        "s3://hunter2 fleet",
        "s3://fleet/../hunter2",
        "s3://fleet/\x1bhunter2",
        Path("s3://fleet/hunter2"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(InputError, match="on S3") as caught:
        Store(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("url", ["http://me:hunter2@127.0.0.1", "hunter2://127.0.0.1", "http://"])
def test_a_bad_endpoint_is_refused_and_not_repeated(monkeypatch, url):
    monkeypatch.setenv("AWS_ENDPOINT_URL", url)
    with pytest.raises(InputError, match="AWS_ENDPOINT_URL") as caught:
        Endpoint.from_environment()
    assert "hunter2" not in str(caught.value)


def test_variables_come_before_the_profile(monkeypatch, config):
    config.write_text(
        "[default]\nregion = a\n[profile lab]\nregion = b\nendpoint_url = 127.0.0.1:2\n"
        "s3 =\n  addressing_style = path\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "lab")
    assert Endpoint.from_environment() == Endpoint(HERE, "us-east-1", None)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.delenv("AWS_REGION")
    assert Endpoint.from_environment() == Endpoint("127.0.0.1:2", "b", None)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", "http://[::1]:3/")
    assert Endpoint.from_environment().url == "http://[::1]:3"


def test_a_broken_configuration_is_named_and_not_quoted(config):
    config.write_text("aws_secret_access_key = hunter2\n")
    with pytest.raises(InputError, match=f"^{config} is not a valid AWS configuration file$"):
        Endpoint.from_environment()


def test_a_key_that_the_server_echoes_is_not_shown(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2+/=")
    error = OSError("When listing: AWS Error UNKNOWN: bad token hunter2+/=\ngiven")
    line = str(Endpoint.from_environment().explain(error, "cannot list"))
    assert line == f"cannot list: {HERE} says: UNKNOWN: bad token *** given"


class _Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Proxy-Authorization"]))
        self.send_error(403)

    do_CONNECT = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(context=None):
    with HTTPServer(("127.0.0.1", 0), _Refusing) as server:
        server.asked = []
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_proxy_is_used_unless_the_server_is_exempt(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://127.0.0.1:1")
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{proxy.server_port}")
        for exempt, asked in (("127.0.0.1", set()), ("", {("127.0.0.1:1", "Basic bWU6cEBzcw==")})):
            monkeypatch.setenv("NO_PROXY", exempt)
            with pytest.raises(FleetbenchError):
                Store("s3://fleet").check_readable()
            assert set(proxy.asked) == asked


@pytest.mark.parametrize(("style", "host"), [("virtual", "fleet.s3.test"), ("path", "s3.test")])
def test_the_profile_says_where_the_buckets_name_goes(monkeypatch, config, style, host):
    config.write_text(f"[default]\ns3 =\n  addressing_style = {style}\n")
    monkeypatch.setenv("AWS_ENDPOINT_URL", "https://s3.test")
    for name in ("https_proxy", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with serving() as proxy:  # it learns the name, and nobody looks that up
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.server_port}")
        with pytest.raises(FleetbenchError):
            Store("s3://fleet").check_readable()
    assert {path for path, _ in proxy.asked} == {f"{host}:443"}


@pytest.mark.parametrize(
    ("exempt", "is_direct"),
    [(".s3.eu-west-1.amazonaws.com", True), ("s3.us-east-2.amazonaws.com", False)],
)
def test_a_region_of_aws_can_be_exempt_from_the_proxy(monkeypatch, exempt, is_direct):
    monkeypatch.setenv("https_proxy", HERE)
    monkeypatch.setenv("no_proxy", exempt)
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", dict)  # so that nothing can reach AWS
    options = Endpoint(None, "eu-west-1", None).connect("fleet")
    assert (options["proxy_options"] is None) == is_direct


def test_an_untrusted_certificate_names_the_cure(monkeypatch, tmp_path):
    pem = tmp_path / "server.pem"
    subject = ("-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1")
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject]
    subprocess.run([*make, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with serving(context) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_port}")
        with pytest.raises(InputError, match=r"is not trusted; .* AWS_CA_BUNDLE"):
            Store("s3://fleet").check_readable()


def test_another_vendors_server_gets_no_checksums_that_it_did_not_ask_for():
    Store("s3://fleet")
    assert os.environ["AWS_REQUEST_CHECKSUM_CALCULATION"] == "when_required"
