import pytest

from fleetbench.agent.cluster import masks
from fleetbench.agent.cluster.masks import CUDA, HIP, ROCR


def shown(variables):
    """Which of four GPUs HIP shows: its own mask picks from what ROCR's leaves."""
    gpus = list(range(4))
    for mask in (variables.get(ROCR), variables.get(HIP, variables.get(CUDA))):
        if mask is not None:
            gpus = [gpus[at] for at in map(int, filter(None, mask.split(","))) if at < len(gpus)]
    return gpus


@pytest.mark.parametrize(
    "given", [{ROCR: "2,3"}, {ROCR: ""}, {ROCR: "2,3", HIP: "1"}, {ROCR: "1,2", CUDA: "1"}]
)
def test_a_private_ray_gets_the_hip_mask_that_it_demands_and_no_gpu_is_hidden(given):
    started = given | masks.for_ray(given)
    assert HIP in started
    assert shown(started) == shown(given)


@pytest.mark.parametrize(
    ("node", "narrowed", "slot", "gpu"),
    [({ROCR: "2,3", HIP: "0,1"}, HIP, "1", 3), ({ROCR: "2,3", HIP: "1"}, ROCR, "3", 3)],
)
def test_only_the_layer_that_ray_narrows_is_narrowed(node, narrowed, slot, gpu):
    worker = node | {narrowed: slot}
    child = {name: mask for name, mask in worker.items() if name not in masks.stacked_on(narrowed)}
    assert shown(child) == [gpu]
