"""Runs another program for its output."""

import subprocess
from collections.abc import Mapping

from fleetbench.plumbing.errors import RunError

_TIMEOUT_S = 60


def output_of(
    *command: str,
    environment: Mapping[str, str] | None = None,
    given: str = "",
    timeout_s: float | None = None,
) -> str:
    """Raises RunError, with the program's own words, unless it succeeds. `given` is its input."""
    timeout_s = timeout_s or _TIMEOUT_S
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            errors="replace",
            env=environment,
            timeout=timeout_s,
            start_new_session=True,  # Ctrl-C is for the caller, which may need this to clean up
        )
    except subprocess.TimeoutExpired:
        raise RunError(f"{command[0]} did not answer within {timeout_s:g} s") from None
    except OSError as error:
        raise RunError(f"{command[0]} cannot be run: {error.strerror}") from None
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip()).splitlines()
        raise RunError(f"{command[0]} failed: {said[-1] if said else f'code {done.returncode}'}")
    return done.stdout
