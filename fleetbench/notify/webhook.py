"""Posts a message as Slack's incoming webhooks take it.

Whoever has the URL can post, so no message or error here quotes any part of it.
"""

import base64
import json
import multiprocessing.pool
import os
import ssl
import time
import urllib.error
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

import fleetbench
from fleetbench.aggregator.render.text import printable
from fleetbench.plumbing.errors import InputError, RunError

VARIABLE = "FLEETBENCH_WEBHOOK"
LIMIT_S = 15.0
MOST_CHARACTERS = 2_000  # Discord refuses more
_PAUSES_S = (1.0, 3.0)
_CUT = "... and more; see `fleetbench report findings`"


@dataclass(frozen=True)
class Webhook:
    url: str = field(repr=False)

    def post(self, lines: list[str], limit_s: float = LIMIT_S) -> None:
        """Raises RunError if the message was not taken within `limit_s`."""
        body = json.dumps({"text": _text(lines), "mrkdwn": False}).encode()
        # A socket's timeout bounds neither a name look-up nor a server that answers drop by drop.
        deadline = time.monotonic() + limit_s
        try:
            with multiprocessing.pool.ThreadPool(1) as pool:  # its thread does not delay an exit
                failure = pool.apply_async(self._deliver, [body, deadline]).get(limit_s)
        except multiprocessing.TimeoutError:
            failure = "it did not answer in time"
        if failure:
            raise RunError(f"the webhook failed: {failure}")

    def _deliver(self, body: bytes, deadline: float) -> str | None:
        """Why it failed, if it did. Only what surely did not arrive is sent again."""
        pauses = iter(_PAUSES_S)
        while True:
            try:
                opener = urllib.request.build_opener(_NoRedirect)
                opener.open(self._request(body), timeout=deadline - time.monotonic()).close()
                return None
            except urllib.error.HTTPError as error:
                error.close()
                failure, may_pass = f"HTTP {error.code}", error.code == 429 or error.code >= 500
            except Exception as error:
                reason = getattr(error, "reason", error)
                failure, may_pass = _explain(reason), isinstance(reason, ConnectionRefusedError)
            pause_s = next(pauses, None)
            if not may_pass or pause_s is None or time.monotonic() + 2 * pause_s > deadline:
                return failure
            time.sleep(pause_s)

    def _request(self, body: bytes) -> urllib.request.Request:
        parts = urlsplit(self.url)
        login, _, host = parts.netloc.rpartition("@")
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"fleetbench/{fleetbench.__version__}",
        }
        if login:
            headers["Authorization"] = f"Basic {base64.b64encode(unquote(login).encode()).decode()}"
        return urllib.request.Request(parts._replace(netloc=host).geturl(), body, headers)


def find_webhook(given: str | None) -> Webhook | None:
    """An empty URL turns it off, whatever the environment says."""
    url = (os.environ.get(VARIABLE, "") if given is None else given).strip()
    if not url:
        return None
    try:
        parts = urlsplit(url)
        is_sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_sound = False
    if not (is_sound and url.isascii() and url.isprintable() and " " not in url):
        source = VARIABLE if given is None else "--webhook"
        raise InputError(f"{source} is not a URL such as https://HOST/PATH, in ASCII with no space")
    return Webhook(url)


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, drop the message, and call that a success."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _explain(error: object) -> str:
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, ssl.SSLCertVerificationError):
        return "its certificate is not trusted"
    return (isinstance(error, OSError) and error.strerror) or type(error).__name__


def _text(lines: list[str]) -> str:
    text = ""
    for line in lines:
        line = printable(line)
        line = line if len(line) <= 600 else f"{line[:600]}..."
        # These three make Slack's links and mentions, such as <!channel>.
        line = line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        if len(text) + len(line) + len(_CUT) >= MOST_CHARACTERS:
            return text + _CUT
        text += f"{line}\n"
    return text.removesuffix("\n")
