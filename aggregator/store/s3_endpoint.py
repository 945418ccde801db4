"""Which S3 server to talk to, and what its refusals mean. Credentials are left to AWS's library."""

import configparser
import os
import re
import urllib.request
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from fleetbench.plumbing.errors import FleetbenchError, InputError, RunError

# A transfer times out only if it stalls.
_CONNECT_S, _STALL_S, _ATTEMPTS = 3, 5, 2
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_URL = r"(?:https?://)?(?:[\w.-]+|\[[0-9a-f:]+\])(?::[0-9]{1,5})?(?:/[\w./-]*)?"
_VIRTUAL_STYLE = r"(?m)^\s*addressing_style\s*=\s*virtual\s*$"
_REFUSALS = {
    "NO_SUCH_BUCKET": "has no such bucket; create it first",
    "INVALID_ACCESS_KEY_ID": "does not know the access key; check AWS_ACCESS_KEY_ID or AWS_PROFILE",
    "SIGNATURE_DOES_NOT_MATCH": "refuses the secret key; check AWS_SECRET_ACCESS_KEY",
    "ExpiredToken": "says that the credentials have expired; renew them",
    "REQUEST_TIME_TOO_SKEWED": "says that this machine's clock is wrong",
    "ACCESS_DENIED": "denies access; check that credentials are set (AWS_ACCESS_KEY_ID or "
    "AWS_PROFILE), and what they may do",
}


@dataclass(frozen=True)
class Endpoint:
    url: str | None
    """None for AWS itself."""
    region: str | None
    certificates: str | None
    has_bucket_in_host: bool = False
    """Some servers refuse an address with the bucket in its path."""

    @classmethod
    def from_environment(cls) -> Self:
        """Reads the settings with the precedence that AWS's own tools give them."""
        profile = _profile()

        def setting(key: str, *variables: str) -> str | None:
            values = (*map(os.environ.get, variables), profile.get(key))
            return next((value.strip() for value in values if value and value.strip()), None)

        url = setting("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
        if url and not re.fullmatch(_URL, url, re.ASCII | re.IGNORECASE):
            # The message omits the URL, as it may hold a password.
            raise InputError("the S3 endpoint (AWS_ENDPOINT_URL) is not like https://HOST:PORT")
        region = setting("region", "AWS_REGION", "AWS_DEFAULT_REGION")
        is_virtual = bool(re.search(_VIRTUAL_STYLE, profile.get("s3", "")))
        return cls(
            url and url.rstrip("/"), region, setting("ca_bundle", "AWS_CA_BUNDLE"), is_virtual
        )

    def connect(self, bucket: str) -> Any:
        scheme, _, host = (self.url or "").rpartition("://")
        if host:  # other servers, such as Google's, refuse the checksums that AWS's library adds
            os.environ.setdefault("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
        region = self.region or ("us-east-1" if host else fs.resolve_s3_region(bucket))
        hosts = [host] if host else [f"{bucket}.s3.{region}.amazonaws.com", "s3.amazonaws.com"]
        options = {
            "proxy_options": _proxy(scheme.lower() or "https", hosts),
            "force_virtual_addressing": self.has_bucket_in_host,
            "endpoint_override": host or None,
            "scheme": scheme.lower() or "https",
            "region": region,
            "connect_timeout": _CONNECT_S,
            "request_timeout": _STALL_S,
            "retry_strategy": fs.AwsStandardS3RetryStrategy(max_attempts=_ATTEMPTS),
        }
        try:
            # A delayed open writes a small file in one request, not three.
            newer = {"allow_delayed_open": True, "tls_ca_file_path": self.certificates}
            return fs.S3FileSystem(**options, **newer)
        except TypeError:  # an older PyArrow
            return fs.S3FileSystem(**options)

    def explain(self, error: OSError, failed: str) -> FleetbenchError:
        """Not an OSError, which readers would treat as one damaged file and skip."""
        text, server = " ".join(str(error).split()), self.url or "AWS"
        for secret in filter(None, map(os.environ.get, _SECRETS)):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        if region := re.search(r"bucket is located in '([\w-]+)'", text):
            return InputError(f"{failed}: the bucket is in {region[1]}; set AWS_REGION to that")
        if re.search(r"Bucket '.*' not found", text):
            text = "NO_SUCH_BUCKET"
        for code, meaning in _REFUSALS.items():
            if code in text:
                return InputError(f"{failed}: {server} {meaning}")
        if re.search(r"curlCode: (60|77),", text):
            cure = "name the file of its authority in AWS_CA_BUNDLE"
            return InputError(f"{failed}: the certificate of {server} is not trusted; {cure}")
        if network := re.search(r"curlCode: \d+, ([^;]+)", text):
            why = network[1][0].lower() + network[1][1:] if network[1][1].islower() else network[1]
            return RunError(f"{failed}: {server} does not answer ({why})")
        return RunError(f"{failed}: {server} says: {text.partition('AWS Error ')[2] or text:.200}")


def _proxy(scheme: str, hosts: list[str]) -> dict[str, Any] | None:
    """From HTTPS_PROXY or HTTP_PROXY, and NO_PROXY, all of which AWS's library ignores."""
    url = urllib.request.getproxies().get(scheme)
    if not url or any(urllib.request.proxy_bypass(host.partition("/")[0]) for host in hosts):
        return None
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        parts = None
    if not (parts and parts.hostname):  # the message omits the URL, as it may hold a password
        raise InputError(f"{scheme.upper()}_PROXY is not like http://HOST:PORT")
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    return {"scheme": parts.scheme, "host": parts.hostname, "port": port, **login}


def _profile() -> dict[str, str]:
    path = os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config"
    name = os.environ.get("AWS_PROFILE") or os.environ.get("AWS_DEFAULT_PROFILE") or "default"
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(os.path.expanduser(path), encoding="utf-8-sig")  # noqa: PTH111 (never raises)
    except (configparser.Error, UnicodeError):
        # The parser's own message quotes the line, which may hold a key.
        raise InputError(f"{path} is not a valid AWS configuration file") from None
    return next((dict(parser[key]) for key in (f"profile {name}", name) if key in parser), {})
