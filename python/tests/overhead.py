"""Times every function from Python on one thread: the best of many calls, in microseconds.

"call" is the whole call, and "added" all of it that is not spent inside the C library.
"""

from functools import partial
from importlib.util import find_spec
from time import perf_counter
from unittest.mock import patch

import pointkern
from pointkern import _core

from cases import GRID, make_cases

SIZES = ((8, 2), (16384, 512))  # points, and queries or boxes


def best(measure):
    """The least result of at least five measurements, over at least 10 ms."""
    end, results = perf_counter() + 0.01, []
    while len(results) < 5 or perf_counter() < end:
        results.append(measure())
    return min(results)


def microseconds(call, *arguments):
    start = perf_counter()
    call(*arguments)
    return (perf_counter() - start) * 1e6


def added(call):
    """The time outside the extension, plus the extension's with an operator that reads no array."""
    run, runs = _core.run, []

    def timed(*arguments):
        start = perf_counter()
        run(*arguments)
        runs.append((perf_counter() - start, arguments))

    def outside():
        runs.clear()
        return microseconds(call) - 1e6 * sum(seconds for seconds, _ in runs)

    with patch.object(_core, "run", timed):
        total = best(outside)
    for _, (_, layout, inputs, outputs, _, *offsets) in runs:
        idle = ("voxel_grid_shape", layout, inputs, outputs, GRID._parameters, *offsets)
        total += best(partial(microseconds, run, *idle))
    return total


def calls_of(layer, convert, size):
    return {
        case.name: partial(
            getattr(layer, case.name),
            **{name: convert(array) for name, array in case.arrays.items()},
            **case.options,
        )
        for case in make_cases(*size)
    }


def mmcv_calls(size):
    import torch

    from pointkern import mmcv

    arrays = {name: array for case in make_cases(*size) for name, array in case.arrays.items()}
    names = "queries", "indices", "weights", "boxes", "scores", "distances"
    centers, indices, weights, boxes, scores, matrix = (
        torch.tensor(arrays[n][None]) for n in names
    )
    xyz, rows = torch.tensor(arrays["points"][None, :, :3]), torch.tensor(arrays["features"][None])
    features, planar, count = rows.mT.contiguous(), boxes[..., [0, 1, 3, 4, 6]], size[1]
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


def report(title, make_calls):
    print(f"\n{title:32}{'tiny: call':>12}{'added':>8}{'large: call':>14}{'added':>8}")
    tiny, large = map(make_calls, SIZES)
    for name in tiny:
        times = [(best(partial(microseconds, c[name])), added(c[name])) for c in (tiny, large)]
        print(
            f"{name:32}{times[0][0]:12.1f}{times[0][1]:8.1f}{times[1][0]:14.1f}{times[1][1]:8.1f}"
        )


def main():
    pointkern.set_threads(1)
    report("pointkern", partial(calls_of, pointkern, lambda array: array))
    if not find_spec("torch"):
        return
    import torch

    import pointkern.torch as on_tensors

    def leaf(array):
        return torch.tensor(array, requires_grad=array.dtype.kind == "f")

    torch.set_num_threads(1)
    report("pointkern.torch", partial(calls_of, on_tensors, torch.tensor))
    report("pointkern.torch, with autograd", partial(calls_of, on_tensors, leaf))
    report("pointkern.mmcv", mmcv_calls)


if __name__ == "__main__":
    main()
