"""Planned cases, spelt briefly."""

from fleetbench.schemas.case import Case
from fleetbench.schemas.suite import cases


def gemm(dtype: str, shape: str, pipe: str = "matrix", **options) -> Case:
    (case,) = cases(dtype=dtype, shape=shape, pipe=pipe, **options)
    return case


def adam(elements: int, **options) -> Case:
    (case,) = cases(op="adam", pipe="vector", elements=elements, **options)
    return case


def case_id(value: object) -> str | None:
    """For the `ids` of `pytest.mark.parametrize`."""
    return value.id if isinstance(value, Case) else None
