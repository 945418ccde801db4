"""The files of the trade, as their programs and their people write them."""

import pytest

from fleetbench.plumbing.errors import InputError

KNOWN = {"sku": "H100-SXM", "measured_at": "2025-06-30"}
PLACED = KNOWN | {"node": "n1", "device": "3"}
CUTLASS = """\
Problem,Provider,OperationKind,Operation,Disposition,m,n,k,A,B,C,beta,op_class,Runtime,GFLOPs
1,CUTLASS,gemm,slow,passed,512,256,128,f16:row,f16:column,f32:column,0,tensorop,1,2500.5
1,CUTLASS,gemm,fast,not_verified,512,256,128,f16:row,f16:column,f32:column,0,tensorop,1,250000.5
1,cuBLAS,gemm,x,passed,512,256,128,f32:column,f32:row,f32:column,1,tensorop,1,90000.25
1,CUTLASS,gemm,a,passed,512,256,128,f32:column,f32:column,f32:column,0,simt,1,9000
1,CUTLASS,gemm,b,incorrect,512,256,128,f32:column,f32:column,f32:column,0,simt,1,8000
1,CUTLASS,gemm,c,passed,512,256,128,cf32:column,cf32:column,cf32:column,0,simt,1,8000
1,CUTLASS,gemm,d,not_supported,512,256,128,f16:row,f16:row,f16:row,0,tensorop,0,0
"""
HEADER = "transA,transB,batch_count,m,n,k,a_type,b_type,d_type,hipblaslt-Gflops,us"
HIPBLASLT = f"""\
Is supported 2 / Total solutions: 2
[0]:{HEADER}
    T,N,2,512,256,128,f8_r,f8_r,bf16_r,1.2e+06,9.5
    --Solution index: 7
[1]:{HEADER}
    T,N,2,512,256,128,f8_r,f8_r,bf16_r,600000,19.5
"""


@pytest.mark.parametrize(
    "text",
    [
        CUTLASS,
        "Runtime: 1 ms\n" * 99 + f"CSV Results:\n\n{CUTLASS}",
        CUTLASS.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    ],
)
def test_the_cutlass_profiler_gives_the_fastest_kernel_of_each_case_unless_one_was_wrong(
    load, text
):
    (file,) = load(text, **PLACED).files
    assert load.rows("device_id, case_id, impl, status, tflops") == [
        ("n1/index:3", "gemm-fp16:fp32-512x256x128-tn", "cutlass", "ok", 250.0005),
        ("n1/index:3", "gemm-fp32-vector-512x256x128-nn", "cutlass", "wrong", None),
        ("n1/index:3", "gemm-tf32-512x256x128-nt-beta1", "cublas", "ok", 90.00025),
    ]
    assert file.notes[0] == "left out 2 rows: cf32 x cf32 to cf32, not_supported"


@pytest.mark.parametrize("text", [HIPBLASLT, f"{HEADER}\n{HIPBLASLT.splitlines()[2]}"])
def test_hipblaslt_bench_is_read_from_its_printout_or_its_table(load, text):
    load(text, **PLACED)
    assert load.rows("case_id, impl, tflops") == [
        ("gemm-fp8_e4m3-512x256x128-tn-batch2", "hipblaslt", 1200)
    ]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CUTLASS, {}, "give --device ID and --sku NAME and --measured-at TIME"),
        (CUTLASS, KNOWN | {"device": "0"}, "give --node NAME"),
        (CUTLASS.replace("incorrect,512", "incorrect,?"), PLACED, "line 6: this row is a failure"),
        (f"n1: {HEADER}\nn2: {HEADER}", PLACED, "the output of several GPUs"),
        (HIPBLASLT.replace("600000", "").replace("1.2e+06", ""), PLACED, "no rate"),
        (HIPBLASLT.replace(",k,", ",y,"), PLACED, "no column k"),
    ],
)
def test_what_cannot_be_known_is_asked_for(load, text, options, message):
    with pytest.raises(InputError, match=message):
        load(text, **options)


@pytest.mark.parametrize("spelling", ["{}", "{}.0", "GPU{}", "cuda:{}", "gpu 0{}"])
def test_an_index_is_one_however_it_is_spelt(load, spelling):
    rows = [f"n{node},{spelling.format(gpu)},bf16,270" for node in (1, 2) for gpu in (0, 1)]
    load("\n".join(["Host,GPU,dtype,Time (ms)", *rows]), **KNOWN, shape="32768x32768x32768")
    ids = [f"n{node}/index:{gpu}" for node in (1, 2) for gpu in (0, 1)]
    assert load.rows("device_id, round(tflops, 1)") == [(each, 260.6) for each in ids]


def test_a_card_that_moves_keeps_its_id_and_a_name_on_two_nodes_does_not(load):
    header, uuid = "date,node,device_id,dtype,tflops\n", "GPU-8b266249-36d9"
    moved = f"2025-06-30,a,{uuid},bf16,1\n2025-06-30,b,{uuid},fp16,1\n"
    load(
        f"{header}{moved}2025-06-01,a,left,bf16,1\n2025-06-01,b,left,bf16,1", **KNOWN, shape="8x8x8"
    )
    assert load.rows("DISTINCT device_id") == [(uuid,), ("a/index:left",), ("b/index:left",)]


def test_a_gpu_column_of_models_is_the_sku_and_names_no_card(load):
    text = "host,GPU,dtype,tflops\nn1,NVIDIA L4,bf16,50\n"
    with pytest.raises(InputError, match="no column device_id; add it, or give --device"):
        load(text, measured_at="2025-06-30", shape="8x8x8")
    load(text, measured_at="2025-06-30", shape="8x8x8", device="0")
    assert load.rows("device_id, sku") == [("n1/index:0", "L4")]


@pytest.mark.parametrize(("order", "month"), [("mdy", 1), ("dmy", 2), (None, 2)])
def test_the_date_order_holds_for_points_too(load, order, month):
    text = "date,device_id,dtype,tflops\n01.02.2025,x,bf16,1"
    load(text, sku="L4", shape="8x8x8", date_order=order)
    assert load.rows("month(measured_at)") == [(month,)]


def test_a_file_with_only_unknown_types_says_which(load):
    with pytest.raises(InputError, match="left out 2 rows: f4_r x f4_r"):
        load(HIPBLASLT.replace("f8_r", "f4_r"), **PLACED)


def cutlass(*rows):
    lines = [
        f"CUTLASS,{said},512,256,128,{t}:row,{t}:row,{t}:row,{acc},{rate}"
        for said, t, acc, rate in rows
    ]
    return "\n".join(["CSV Results:\n\nProvider,Disposition,m,n,k,A,B,C,accum,GFLOPs", *lines, ""])


def test_rounding_in_a_narrow_accumulator_is_no_wrong_result(load):
    text = cutlass(("incorrect", "f16", "f16", 280e3), ("passed", "f16", "f32", 270e3))
    (file,) = load(text, **PLACED).files
    assert load.rows("status, tflops") == [("ok", 270)]
    assert "left out 1 row: incorrect with an f16 accumulator" in file.notes[0]


def test_several_printouts_are_all_read(load):
    between = "\n=====\n  Problem ID: 1\n  Arguments: --m=512 --cluster=1,1,1\n\n"
    convolution = "Provider,Disposition,n,h,w,c,k,r,GFLOPs\nCUTLASS,passed,1,1,1,1,1,1,5\n"
    first, second = (
        cutlass(("passed", "f32", "f32", 18e3)),
        cutlass(("passed", "f16", "f32", 270e3)),
    )
    (file,) = load(first + between + convolution + second + between, **PLACED).files
    assert load.rows("dtype, tflops") == [("fp16", 270), ("fp32", 18)]
    assert file.notes == ("left out 1 row: line 11 (its table has no column m)",)


@pytest.mark.parametrize(
    ("headings", "cells", "status"),
    [
        ("norm_error,atol,rtol", "0.002,0.01,0.01", "ok"),
        ("norm_error,atol,rtol", "0.002,failed,failed", "wrong"),
        ("norm_error,atol,rtol", "-nan,failed,failed", "wrong"),
        ("norm_error_1", "1.08", "wrong"),
    ],
)
def test_hipblaslt_benchs_own_check_counts(load, headings, cells, status):
    checked = f"[2]:{HEADER},{headings}\n  T,N,2,512,256,128,f8_r,f8_r,bf16_r,700000,9,{cells}"
    load(HIPBLASLT + checked, **PLACED)
    assert load.rows("status, tflops") == [(status, 1200 if status == "ok" else None)]


@pytest.mark.parametrize("start", ["[0]", "", "n1: [0]:"])
def test_an_early_hipblaslt_bench_names_only_the_output_type(load, start):
    header = "transA,transB,M,N,K,d_type,compute_type,hipblaslt-Gflops,us"
    text = f"Is supported 1\n{start}{header}\nT,N,64,64,64,f16_r,f32_r, 600000, 1.5\nWinner:\n"
    (file,) = load(text, **PLACED).files
    assert load.rows("case_id, tflops") == [("gemm-fp16-64x64x64-tn", 600)]
    assert "no a_type" in file.notes[0]


@pytest.mark.parametrize(
    "row",
    [
        *(f"T,N,1,64,64,64,f16_r,f16_r,f16_r,{rate},1" for rate in ("inf", "-nan", 0, -5, 1e30)),
        "T,N,1,0,64,64,f16_r,f16_r,f16_r,5,1",
        "T,N,1,64,64,64,f16_r,f16_r,f16_r,60",
        "T,N,1,6",
    ],
)
def test_one_unusable_row_is_named_and_the_others_are_kept(load, row):
    (file,) = load(f"[0]:{HEADER}\n{row}\n{HIPBLASLT}", **PLACED).files
    assert load.rows("tflops") == [(1200,)]
    assert file.notes[0].startswith("left out 1 row: line 2 (")
