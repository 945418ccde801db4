from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetbench.agent.backends.cpu import CpuBackend
from fleetbench.agent.planning import plan
from fleetbench.agent.selection import Selection
from fleetbench.plumbing.errors import InputError
from fleetbench.schemas.device import Device, Fault, Node
from fleetbench.schemas.skus import Catalogue
from fleetbench.schemas.suite import cases
from tests.standin import card

A100, L4 = card("A100", memory_bytes=80 * 2**30), card("L4", memory_bytes=22 * 2**30)


def planned(nodes, **work):
    return plan(nodes, cases(**work), Catalogue(), Selection(all_nodes=True))


def ids(device, **work):
    (target,) = planned([Node("n1", (device,))], **work)
    return [case.id for case in target.cases]


def test_a_type_goes_to_the_matrix_pipe_where_the_card_has_it_there():
    assert ids(A100, dtype=["fp64", "fp32", "bf16"]) == [
        "gemm-fp64-4096x4096x4096-tn",
        "gemm-fp32-vector-4096x4096x4096-tn",
        "gemm-bf16-8192x8192x8192-tn",
    ]
    assert ids(L4, dtype="fp64") == ["gemm-fp64-vector-4096x4096x4096-tn"]
    assert ids(L4, op="adam") == [f"adam-fp32-{2**27}"]


def test_a_case_that_the_card_lacks_is_planned_so_that_it_gets_a_row():
    assert ids(A100, dtype="fp8_e4m3") == ["gemm-fp8_e4m3-8192x8192x8192-tn"]


def test_the_cpu_gets_small_cases_and_numpy_once():
    (cpu,) = CpuBackend().discover()
    assert ids(cpu, dtype="fp32", impl="both") == ["gemm-fp32-vector-1024x1024x1024-tn"]


def test_a_gpu_keeps_both_implementations_and_drops_repeats():
    (target,) = planned([Node("n1", (A100,))], dtype=["bf16", "bf16:bf16"], impl="both")
    assert [target.impl_of(case) for case in target.cases] == ["fleetbench", "cublaslt"]
    assert len(ids(A100, dtype="bf16", kernel_arch=["sm_90", "SM_90a"])) == 1


@given(st.integers(2**20, 2**38), st.sampled_from(["standard", "burn"]))
def test_default_sizes_fit_half_of_any_card(memory, suite):
    (target,) = planned([Node("n1", (card("L4", memory_bytes=memory),))], suite=suite)
    assert all(c.footprint <= memory / 2 for c in target.cases)


def test_a_shape_too_large_for_one_card_is_refused_with_its_name_and_the_bytes():
    nodes = [Node("big", (A100,)), Node("small", (replace(L4, uuid="GPU-other"),))]
    with pytest.raises(InputError, match=r"needs 24\.0 GiB.* 22\.0 GiB of L4 on small"):
        planned(nodes, dtype="bf16", shape="65536x65536x65536")


@pytest.mark.parametrize(
    ("work", "message"),
    [({"alpha": 1e6}, "do not fit fp16"), ({"kernel_arch": "sm_81"}, "unknown architecture")],
)
def test_work_that_could_never_be_right_is_refused(work, message):
    with pytest.raises(InputError, match=message):
        ids(A100, dtype="fp16", **work)


def test_unknown_and_silent_cards_are_planned_all_the_same():
    silent = Device("unknown", 1, fault=Fault("no answer", "look"))
    new, nameless = planned([Node("n1", (card("NVIDIA Z900"), silent))], suite="quick")
    assert (new.sku.name, new.sku.peaks) == ("NVIDIA Z900", {})
    assert (nameless.sku, nameless.device_id, len(nameless.cases)) == (None, "n1/index:1", 3)


def test_a_gpu_that_two_ray_nodes_list_belongs_to_the_one_that_can_use_it():
    hidden = replace(A100, fault=Fault("Ray does not count this GPU", "restart it"))
    nodes = [Node("one", (hidden,)), Node("two", (A100,)), Node("three", (hidden,))]
    assert [target.node.name for target in planned(nodes)] == ["two"]


def test_a_cluster_without_gpus_gives_an_empty_plan():
    assert planned([Node("head", ())]) == ()


def test_like_cards_share_one_list_of_cases():
    nodes = [Node(f"n{i}", (replace(A100, uuid=f"GPU-{i}"),)) for i in range(5000)]
    targets = planned(nodes)
    assert (len(targets), len({id(target.cases) for target in targets})) == (5000, 1)


@pytest.mark.parametrize("suite", ["quick", "standard", "burn"])
def test_each_suite_fits_a_16_gb_card_at_full_size(suite):
    assert ids(card("L4", memory_bytes=15 * 2**30), suite=suite) == ids(A100, suite=suite)
