"""The files that stand beside this module."""

from importlib import resources


def read(name: str) -> str:
    return (resources.files(__package__) / name).read_text(encoding="utf-8")


def sql(name: str) -> str:
    return read(f"sql/{name}.sql")
