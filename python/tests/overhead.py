"""Times every function from Python on one thread: the best of many calls, in microseconds.

Inputs are tiny. "call" is the whole call, and "added" all of it that is not the C library's.
"""

from functools import partial
from importlib.util import find_spec
from time import perf_counter
from unittest.mock import patch

import numpy as np

import pointkern
from pointkern import _core

from cases import GRID, make_cases

SIZE = (8, 2)  # points, and queries or boxes


def best(call, *arguments):
    """The least time of at least ten calls, over at least 3 ms."""
    end, times = perf_counter() + 0.003, []
    while len(times) < 10 or perf_counter() < end:
        start = perf_counter()
        call(*arguments)
        times.append(perf_counter() - start)
    return min(times) * 1e6


def in_library(call):
    """The extension's time, less what it takes with an operator that reads no array."""
    run, times = _core.run, []

    def timed(name, layout, inputs, outputs, parameters, *offsets):
        idle = best(run, "voxel_grid_shape", layout, inputs, outputs, GRID._parameters, *offsets)
        times.append(best(run, name, layout, inputs, outputs, parameters, *offsets) - idle)

    with patch.object(_core, "run", timed):
        call()
    return sum(times)


def calls_of(layer, convert):
    return {
        case.name: partial(
            getattr(layer, case.name),
            **{name: convert(array) for name, array in case.arrays.items()},
            **case.options,
        )
        for case in make_cases(*SIZE)
    }


def mmcv_calls():
    import torch

    from pointkern import mmcv

    arrays = {name: array for case in make_cases(*SIZE) for name, array in case.arrays.items()}
    names = "queries", "indices", "weights", "boxes", "scores", "distances"
    centers, indices, weights, boxes, scores, matrix = (
        torch.tensor(arrays[n][None]) for n in names
    )
    xyz, rows = torch.tensor(arrays["points"][None, :, :3]), torch.tensor(arrays["features"][None])
    features, planar, count = rows.mT.contiguous(), boxes[..., [0, 1, 3, 4, 6]], SIZE[1]
    grid = (0.5, 0.5, 0.5), (0, 0, 0, 8, 8, 1)
    table = [
        (mmcv.ball_query, 0.0, 1.0, 4, xyz, centers),
        (mmcv.knn, 4, xyz, centers),
        (mmcv.three_nn, xyz, centers),
        (mmcv.three_interpolate, features, indices, weights),
        (mmcv.grouping_operation, features, indices),
        (mmcv.gather_points, features, indices[..., 0]),
        (mmcv.furthest_point_sample, xyz, count),
        (mmcv.furthest_point_sample_with_dist, matrix, count),
        (mmcv.PointsSampler([count]), xyz, features),
        (mmcv.QueryAndGroup(1.0, 4), xyz, centers, features),
        (mmcv.GroupAll(), xyz, centers, features),
        (mmcv.voxelization, xyz[0], *grid),
        (mmcv.Voxelization(*grid, 2), xyz[0]),
        (mmcv.dynamic_scatter, rows[0], xyz[0].int()),
        (mmcv.DynamicScatter(*grid, True), rows[0], xyz[0].int()),
        (mmcv.RoIPointPool3d(4), xyz, rows, boxes),
        (mmcv.RoIAwarePool3d(2), boxes[0], xyz[0], rows[0]),
        (mmcv.points_in_boxes_part, xyz, boxes),
        (mmcv.points_in_boxes_all, xyz, boxes),
        (mmcv.points_in_boxes_cpu, xyz, boxes),
        (mmcv.boxes_overlap_bev, boxes[0], boxes[0]),
        (mmcv.boxes_iou3d, boxes[0], boxes[0]),
        (mmcv.box_iou_rotated, planar[0], planar[0]),
        (mmcv.diff_iou_rotated_2d, planar, planar),
        (mmcv.diff_iou_rotated_3d, boxes, boxes),
        (mmcv.nms3d, boxes[0], scores[0], 0.1),
        (mmcv.nms3d_normal, boxes[0], scores[0], 0.1),
        (mmcv.nms_rotated, planar[0], scores[0], 0.1),
    ]
    return {getattr(row[0], "__name__", type(row[0]).__name__): partial(*row) for row in table}


def report(title, calls):
    print(f"\n{title:32}{'call':>8}{'added':>8}")
    # In several passes, because a shared machine has slow spells.
    passes = [[(best(call), in_library(call)) for call in calls.values()] for _ in range(5)]
    for name, (whole, inside) in zip(calls, np.min(passes, axis=0), strict=True):
        print(f"{name:32}{whole:8.1f}{whole - inside:8.1f}")


def report_large_outputs(layer, convert):
    features = convert(np.ones((4096, 128), np.float32))
    calls = {}
    for mebibytes in (1, 16, 64):
        indices = convert(np.arange(mebibytes * 2048, dtype=np.int32) % 4096)
        calls[f"gather of {mebibytes} MiB"] = partial(layer.gather, features, indices)
    report(f"{layer.__name__}, large outputs", calls)


def main():
    pointkern.set_threads(1)
    report("pointkern", calls_of(pointkern, np.asarray))
    report_large_outputs(pointkern, np.asarray)
    if not find_spec("torch"):
        return
    import torch

    import pointkern.torch as on_tensors

    def leaf(array):
        return torch.tensor(array, requires_grad=array.dtype.kind == "f")

    torch.set_num_threads(1)
    report("pointkern.torch", calls_of(on_tensors, torch.tensor))
    report_large_outputs(on_tensors, torch.tensor)
    report("pointkern.torch, with autograd", calls_of(on_tensors, leaf))
    report("pointkern.mmcv", mmcv_calls())


if __name__ == "__main__":
    main()
