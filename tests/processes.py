"""Finds and signals processes, any of which may end at any moment."""

import contextlib

import psutil


def live(condition=lambda _: True, among=None):
    """Those that still run and meet the condition, of the given processes or else of all."""
    found = []
    for each in psutil.pids() if among is None else among:
        with contextlib.suppress(OSError, psutil.Error):
            process = psutil.Process(each) if among is None else each
            if condition(process) and _runs(process):
                found.append(process)
    return found


def _runs(process):
    return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def named(*beginnings):
    return lambda process: process.name().startswith(beginnings)


def mentions(*signs):
    """On its command line."""
    return lambda process: any(sign in word for word in process.cmdline() for sign in signs)


def processes_with(variable, value):
    """The live processes, other than this one, that inherited a variable."""
    return live(lambda each: each != psutil.Process() and each.environ().get(variable) == value)


def send(number, processes):
    """The end of one may end the next before its turn."""
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)
