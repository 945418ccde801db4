"""Keeps Ray's authentication token out of messages, and explains why a cluster refused it."""

import contextlib
import os
from pathlib import Path

_VARIABLE, _PATH_VARIABLE = "RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"
_CURE = (
    f"put the output of `ray get-auth-token` on the head in {_VARIABLE}, "
    f"in the file that {_PATH_VARIABLE} names, or in ~/.ray/auth_token"
)


def find() -> tuple[str, str] | None:
    """The token that Ray would use, and where it is."""
    if token := os.environ.get(_VARIABLE, "").strip():
        return token, _VARIABLE
    path = os.path.expanduser(os.environ.get(_PATH_VARIABLE) or "~/.ray/auth_token")  # noqa: PTH111
    with contextlib.suppress(OSError):
        if token := Path(path).read_text(errors="replace").strip():
            return token, path
    return None


def in_use() -> str | None:
    """The token with which this process joins a cluster, if it uses one."""
    is_disabled = os.environ.get("RAY_AUTH_MODE", "token").lower() != "token"
    return None if is_disabled or not (found := find()) else found[0]


def conceal(text: str) -> str:
    return text.replace(found[0], "<token>") if (found := find()) else text


def explain_refusal(ray_message: str) -> str:
    if (mode := os.environ.get("RAY_AUTH_MODE", "token")).lower() != "token":
        return f"it wants a token, and RAY_AUTH_MODE is {mode!r} here; set it to token"
    no_auth = "set RAY_AUTH_MODE=disabled if the cluster has none"
    if not (found := find()):
        path = os.environ.get(_PATH_VARIABLE)
        where = f"in {path}" if path else "here"
        return f"there is no token {where}; {_CURE}, or {no_auth}"
    if "authentication disabled" in ray_message:
        return f"it did not take the token in {found[1]}; {_CURE}, or {no_auth}"
    return f"it refused the token in {found[1]}; {_CURE}"
