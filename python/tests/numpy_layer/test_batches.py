"""A batch gives what its clouds give one by one."""

import inspect

import numpy as np
import pytest

import pointkern as pk

from cases import flatten, make_cases
from support import CASES, assert_same, each_case

# These give one list for all clouds, and its offsets last.
LISTS = {"nms", "unique_voxels", "voxelize"}


def clouds_like(case, sizes):
    return [
        next(other for other in make_cases(n, m, seed) if other.name == case.name)
        for seed, (n, m) in enumerate(sizes)
    ]


def offsets_of(lengths):
    return np.cumsum([0, *lengths])


def by_output(clouds):
    return list(zip(*(flatten(cloud()) for cloud in clouds), strict=True))


def assert_joined(case, result, clouds):
    outputs = by_output(clouds)
    if case.name in LISTS:
        assert_same(result.offsets, offsets_of(len(part) for part in outputs[0]))
        result, outputs = result[:-1], outputs[:-1]
    for whole, parts in zip(flatten(result), outputs, strict=True):
        assert_same(whole.ravel(), np.concatenate([part.ravel() for part in parts]))


@each_case
def test_fixed(case):
    clouds = clouds_like(case, [(64, 12)] * 3)
    arrays = {name: np.stack([cloud.arrays[name] for cloud in clouds]) for name in case.arrays}
    if "shape" in case.options:
        arrays["shape"] = (3, *case.options["shape"])
    result = case(**arrays)
    assert_joined(case, result, clouds)
    if case.name not in LISTS:
        assert_same(result, [np.stack(parts) for parts in by_output(clouds)])


@each_case
def test_ragged(case):
    names = inspect.signature(getattr(pk, case.name)).parameters
    # Results that are as wide as a cloud need clouds of one size to be compared.
    is_wide = case.name in ("box_overlap", "points_in_boxes_mask")
    sizes = [(64, 12), (20, 12 if is_wide else 5), (33, 12 if is_wide else 7)]
    if case.name in ("farthest_matrix_sample", "top_k", "selection_sort"):
        sizes = [(64, 12), (64, 5)]
    clouds = clouds_like(case, sizes)
    arrays = {name: np.concatenate([c.arrays[name] for c in clouds]) for name in case.arrays}
    many, few = (offsets_of(column) for column in zip(*sizes, strict=True))
    for name in names:
        if name.endswith("offsets"):
            arrays[name] = (
                many if name == "offsets" and case.name not in ("nms", "box_overlap") else few
            )
    replaced = {"shape": (many[-1], 5), "voxel_count": few[-1]}
    if case.name.startswith("farthest"):
        replaced["samples"] = np.diff(few)
    assert_joined(case, case(**arrays, **{k: v for k, v in replaced.items() if k in names}), clouds)


@each_case
def test_no_clouds(case):
    arrays = {name: values[None][:0] for name, values in case.arrays.items()}
    if "shape" in case.options:
        arrays["shape"] = (0, *case.options["shape"])
    result = case(**arrays)
    if case.name in LISTS:
        assert result.offsets.tolist() == [0]
        result = result[:-1]
    assert all(len(array) == 0 for array in flatten(result))


@pytest.mark.parametrize("index", range(len(CASES)), ids=list(CASES))
def test_no_rows(index):
    case = make_cases(0, 0)[index]
    result = case()
    assert len(flatten(result)[0]) == 0


def test_samples_of_a_ragged_batch_are_a_fixed_batch():
    points, offsets = CASES["ball_query"].arrays["points"], [0, 40, 40, 64]
    picks = pk.farthest_point_sample(points, 4, offsets=offsets)
    centers = pk.gather(points, picks, offsets=offsets)
    assert centers.shape == (3, 4, 4)
    assert_same(pk.nearest_neighbors(points, centers, 1, offsets=offsets).indices[..., 0], picks)


def test_width_is_that_of_the_largest_cloud():
    boxes, offsets = CASES["nms"].arrays["boxes"], [0, 3, 12]
    overlaps = pk.box_overlap(boxes, boxes, offsets=offsets, second_offsets=offsets)
    assert overlaps.shape == (12, 9)
    assert_same(overlaps[:3], np.pad(pk.box_overlap(boxes[:3], boxes[:3]), ((0, 0), (0, 6))))
