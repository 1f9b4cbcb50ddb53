"""Farthest point sampling."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import pointkern as pk
from peers import inputs
from peers.checks import Check, unshared
from peers.inputs import cloud, sample_counts, samples
from peers.job import Array, Call, Job, Peer, Rows
from peers.rows.search import coordinates
from peers.targets import beat

TIES = "it breaks ties and rounds distances differently, which changes some later picks"
SAME_PICKS = Check(unshared, 0.02, TIES)


def farthest_point_sample(name: str, count: int, dtype: Any = np.float32) -> Job:
    points = cloud(name).astype(dtype)
    counts = sample_counts(points, count)
    clouds = list(zip(coordinates(points), counts, strict=True))

    def each(sample: Any, *height: int) -> Call:
        return lambda: [sample(rows, picks, *height, start_idx=0) for rows, picks in clouds]

    def buckets(module: Any) -> dict[str, Call]:
        tallest = int(np.log2(max(len(rows) for rows, _ in clouds))) - 3
        heights = range(max(tallest - 7, 2), min(tallest, 10) + 1)
        return {f"height {h}": each(module.bucket_fps_kdline_sampling, h) for h in heights}

    def difference(_: Any, theirs: list[Array]) -> float:
        # The bucket method starts from a point of its own choosing, so we start there too.
        shares = [
            unshared(pk.farthest_point_sample(rows, picks, starts=int(found[0])), found)
            for (rows, picks), found in zip(clouds, theirs, strict=True)
        ]
        return float(np.mean(shares))

    check = Check(difference, SAME_PICKS.allowed, TIES)
    peers = [Peer("fpsample", "buckets", buckets, check)]
    if len(points.rows) * counts[0] < 1e7:
        peers.append(Peer("fpsample", "plain", lambda module: each(module.fps_sampling), check))
    wanted: Any = counts if points.is_ragged else counts[0]
    return Job(
        partial(pk.farthest_point_sample, points.array, wanted, offsets=points.offsets), peers
    )


def pick_greedily(distances_from: Callable[[int], Array], count: int) -> list[int]:
    picks, nearest = [0], distances_from(0).copy()
    for _ in range(count - 1):
        picks.append(int(nearest.argmax()))
        np.minimum(nearest, distances_from(picks[-1]), out=nearest)
    return picks


def point_features(rows: int, channels: int) -> Array:
    """As in 3DSSD: x, y, z and then features."""
    xyz = coordinates(samples(cloud("front"), rows))[0]
    return np.hstack([xyz, 2 * inputs.features(rows, channels - 3)])


def farthest_feature_sample(first: bool, dtype: Any) -> Job:
    given = point_features(4096, 67).astype(dtype)
    features = given.astype(np.float32)

    def by_products(_: Any) -> Call:
        def sample() -> list[int]:
            norms = np.einsum("nc,nc->n", features, features)
            return pick_greedily(lambda i: norms + norms[i] - features @ (2 * features[i]), 512)

        return sample

    def plain(module: Any) -> Call:
        return partial(module.fps_sampling, np.asfortranarray(features), 512, start_idx=0)

    given = np.ascontiguousarray(given.T) if first else given
    return Job(
        partial(pk.farthest_feature_sample, given, 512, channels_first=first),
        [
            Peer("NumPy", "matrix-vector products", by_products, SAME_PICKS),
            Peer("fpsample", "plain", plain, SAME_PICKS),
        ],
    )


def farthest_matrix_sample(rows: int, count: int) -> Job:
    features = point_features(rows, 16)
    distances = np.stack([np.square(features - row).sum(axis=1) for row in features])
    loop = partial(pick_greedily, distances.__getitem__, count)
    return Job(
        partial(pk.farthest_matrix_sample, distances, count),
        [Peer("NumPy", "argmax loop", lambda _: loop, Check(unshared))],
        reads=[distances[:count]],
    )


ROWS = Rows()
add = ROWS.add
for name, count, ratio in (
    ("front", 4096, 10),
    ("room", 2048, 10),
    ("scan", 4096, 10),
    ("small", 512, 5),
):
    add(
        f"{name} to {count}",
        farthest_point_sample,
        name,
        count,
        target=beat(ratio, "fpsample buckets"),
    )
for name, count in (
    ("front", 64),
    ("scan", 32768),
    ("sweeps", 4096),
    ("ragged", 2048),
    ("regions", 128),
):
    add(f"{name} to {count}", farthest_point_sample, name, count)
add("front to 4096, float16", farthest_point_sample, "front", 4096, np.float16)
for layout, first, dtype in inputs.LAYOUTS[:3]:
    add(f"4096 to 512, 67 {layout}", farthest_feature_sample, first, dtype)
add("2048 to 512", farthest_matrix_sample, 2048, 512)
