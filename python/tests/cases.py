"""One call of every operator, on a single cloud of any size."""

from typing import Any, NamedTuple

import numpy as np

import pointkern

GRID = pointkern.VoxelGrid(0.5, (0, 0, 0, 8, 8, 1))


class Case(NamedTuple):
    name: str
    arrays: dict[str, Any]
    options: dict[str, Any]

    def __call__(self, layer=pointkern, **replaced):
        return getattr(layer, self.name)(**{**self.arrays, **self.options, **replaced})


def make_cases(n=64, m=12, seed=0):
    """Coordinates are multiples of 1/64, so that float64 copies give the very same results."""
    random = np.random.default_rng(seed)

    def floats(*shape, scale=1.0):
        return (np.round(random.random(shape) * scale * 64) / 64).astype(np.float32)

    def integers(limit, *shape):
        return random.integers(-1, limit, shape, dtype=np.int32)

    def boxes(rows):
        return floats(rows, 7, scale=np.array([8, 8, 1, 2, 2, 1, 3])) + np.float32(
            [0, 0, 0, 1, 1, 0.5, 0]
        )

    points = floats(n, 4, scale=np.array([9, 8, 1, 1]))
    search = {"points": points, "queries": points[:m, :3] + np.float32(1 / 64)}
    features, indices, weights = floats(n, 5), integers(n, m, 3), floats(m, 3)
    first = boxes(m)
    pairs = {"first": first, "second": first + floats(m, 7, scale=0.5)}
    regions, center = {"points": points, "boxes": first}, {"z_origin": "center"}
    numbers, keys = integers(m, n), integers(256, n)
    matrix = floats(min(n, 1024), min(n, 1024))
    table = [
        ("ball_query", search, {"radius": 1.0, "k": 4}),
        ("nearest_neighbors", search, {"k": 4}),
        ("query_and_group", {**search, "features": features}, {"radius": 1.0, "k": 4}),
        ("query_and_group_scales", {**search, "features": features}, {"radii": (1, 2), "k": 4}),
        ("farthest_point_sample", {"points": points}, {"samples": m}),
        ("farthest_feature_sample", {"features": features}, {"samples": m}),
        ("farthest_matrix_sample", {"distances": matrix}, {"samples": m}),
        ("top_k", {"values": matrix}, {"k": 4}),
        ("selection_sort", {"values": matrix}, {"k": 4}),
        ("group", {"features": features, "indices": indices}, {}),
        ("gather", {"features": features, "indices": integers(n, m)}, {}),
        (
            "group_gradient",
            {"grouped_gradient": floats(m, 3, 5), "indices": indices},
            {"shape": (n, 5)},
        ),
        ("interpolate", {"features": features, "indices": indices, "weights": weights}, {}),
        (
            "interpolate_gradient",
            {"interpolated_gradient": floats(m, 5), "indices": indices, "weights": weights},
            {"shape": (n, 5)},
        ),
        (
            "scatter",
            {"features": features, "voxel_numbers": numbers},
            {"voxel_count": m, "reduction": "max"},
        ),
        (
            "scatter_gradient",
            {"reduced_gradient": floats(m, 5), "voxel_numbers": numbers},
            {"reduction": "sum"},
        ),
        ("voxel_keys", {"points": points}, {"grid": GRID}),
        ("voxel_cells", {"keys": keys}, {"grid": GRID}),
        ("unique_voxels", {"keys": keys}, {}),
        ("voxelize", {"points": points}, {"grid": GRID, "max_points": 2, "max_voxels": 50}),
        ("box_overlap", pairs, {}),
        ("box_overlap_pairs", pairs, {"by_volume": True, **center}),
        ("box_overlap_pairs_gradient", {**pairs, "overlap_gradients": floats(m)}, {}),
        (
            "nms",
            {"boxes": first, "scores": floats(m), "labels": integers(1, m)},
            {"threshold": 0.1},
        ),
        ("points_in_boxes", regions, center),
        ("points_in_boxes_mask", regions, center),
        ("count_points_in_boxes", regions, center),
        ("roi_point_pool", {**regions, "features": features}, {"samples": 4, **center}),
        (
            "roi_aware_pool",
            {**regions, "features": features},
            {"cells": (2, 3, 1), "reduction": "max", **center},
        ),
        (
            "roi_aware_pool_gradient",
            {"pooled_gradient": floats(m, 2, 3, 1, 5), **regions},
            {"reduction": "sum", **center},
        ),
    ]
    return [Case(*row) for row in table]


def flatten(result):
    """The arrays in a result."""
    if isinstance(result, tuple | list):
        return [array for part in result for array in flatten(part)]
    return [] if result is None else [result]
