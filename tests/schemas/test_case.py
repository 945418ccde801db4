import dataclasses
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.dtypes import DType, Pipe
from fleetbench.schemas.ops.gemm import Gemm, Layout, Shape
from tests.cases import gemm

BASE = Gemm(dtype=DType.FP16, out_dtype=DType.FP16, pipe=Pipe.MATRIX, shape=Shape(8, 16, 32))
extents = st.integers(1, 2**30)


@given(st.builds(Shape, extents, extents, extents))
def test_a_shape_reads_back_from_its_text(shape):
    assert Shape.parse(str(shape)) == Shape.parse(f" {shape} ".upper()) == shape


@pytest.mark.parametrize("text", ["", "8192", "8x8", "8x8x8x8", "8x8x1.5", "8,8,8", "8x8x1e3"])
def test_what_is_no_shape_is_refused_with_an_example(text):
    with pytest.raises(InputError, match="is not MxNxK, such as"):
        Shape.parse(text)


def test_an_id_is_readable_and_leaves_defaults_out():
    assert BASE.id == "gemm-fp16-8x16x32-tn"
    case = gemm("fp16:fp32", "1x2x3", batch=4, beta=1, kernel_arch="sm_80")
    assert case.id == "gemm-fp16:fp32-1x2x3-tn-batch4-beta1@sm_80"


def test_all_that_bears_on_the_rate_changes_the_id():
    changes = [
        {},
        {"out_dtype": DType.FP32},
        {"pipe": Pipe.VECTOR},
        {"shape": Shape(16, 8, 32)},
        {"layout": Layout.NN},
        {"kernel_arch": "sm_80"},
        *({name: 2} for name in ("batch", "alpha", "beta", "iterations", "burn_s", "seed")),
    ]
    assert len({dataclasses.replace(BASE, **change).id for change in changes}) == len(changes)


@pytest.mark.parametrize(
    ("dtype", "pipe", "sums"),
    [
        ("fp16", "matrix", "fp32"),
        ("fp16", "vector", "fp16"),
        ("fp8_e5m2", "matrix", "fp32"),
        ("fp64", "matrix", "fp64"),
        ("int4", "matrix", "int32"),
    ],
)
def test_the_accumulator_follows_the_type_and_the_pipe(dtype, pipe, sums):
    assert gemm(dtype, "8x8x8", pipe).acc_dtype == sums


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": Shape(8, 0, 8)}, "each dimension must be 1 to"),
        ({"shape": Shape(8, 8, 2**31)}, "each dimension must be 1 to"),
        ({"batch": 0}, "batch must be at least 1"),
        ({"iterations": -1}, "iterations must be at least 1"),
        ({"iterations": 1, "burn_s": 1}, "not both"),
        ({"burn_s": 0}, "duration must be above 0"),
        ({"seed": -1}, "seed must be"),
        ({"alpha": 0}, "could not be verified"),
        ({"beta": math.nan}, "beta must be a finite number"),
        ({"dtype": DType.INT8, "out_dtype": DType.INT32, "alpha": 0.5}, "whole number for int8"),
    ],
)
def test_a_case_that_cannot_be_measured_cannot_be_made(change, message):
    with pytest.raises(InputError, match=message):
        dataclasses.replace(BASE, **change)
