"""Ball query, nearest neighbors, and query and group."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import pointkern as pk
from peers import inputs, native
from peers.checks import Check, unequal
from peers.inputs import Batch, cloud, samples
from peers.job import Array, Call, Job, Peer, Rows
from peers.targets import beat

FUSED = "its fused multiply-adds move a point across the edge of a few balls"
SAME_BALLS = Check(lambda ours, theirs: unequal(ours.indices, theirs), 0.002, FUSED)
# Distances, because a k-d tree leaves the order of ties open.
SAME_DISTANCES = Check(lambda ours, theirs: unequal(ours.squared_distances, theirs, 1e-5))
BALL_LEAF_SIZES = (16, 32, 64, 128, 256, 512)
NEIGHBOR_LEAF_SIZES = (8, 16, 32, 64)


def our_search(function: Any, points: Batch, queries: Batch, *parameters: Any) -> partial[Any]:
    offsets = {"offsets": points.offsets, "query_offsets": queries.offsets}
    return partial(function, points.array, queries.array, *parameters, **offsets)


def native_search(
    function: Any, points: Batch, queries: Batch, parameters: Sequence[Any], *outputs: Array
) -> Call:
    """A call that returns its last output. Other types are made float32 for it, untimed."""
    points, queries = points.astype(np.float32), queries.astype(np.float32)
    batch = (points.rows, points.ends, queries.rows, queries.ends, len(points))
    call = native.bind(function, *batch, *parameters, *outputs)
    return lambda: (call(), outputs[-1])[1]


def native_balls(
    function: Any, points: Batch, queries: Batch, radius: float, k: int, *leaf_size: int
) -> Call:
    indices = np.empty((len(queries.rows), k), np.int32)
    return native_search(function, points, queries, (float(radius), k, *leaf_size), indices)


def ball_query(name: str, count: int, radius: float, k: int, dtype: Any = np.float32) -> Job:
    points, queries = cloud(name).astype(dtype), samples(cloud(name), count).astype(dtype)

    def tree(library: Any) -> dict[str, Call]:
        search = partial(native_balls, library.ball_query, points, queries, radius, k)
        return {f"leaf {size}": search(size) for size in BALL_LEAF_SIZES}

    def loop(library: Any) -> Call:
        return native_balls(library.ball_query, points, queries, radius, k)

    peers = [Peer("nanoflann", "", tree, SAME_BALLS)]
    if len(points.rows) * len(queries.rows) / len(points) < 1e8:  # beyond that it takes seconds
        peers.append(Peer("plain loop", "", loop, SAME_BALLS))
    return Job(our_search(pk.ball_query, points, queries, radius, k), peers)


def nearest_neighbors(
    name: str, k: int, *, among: int = 0, count: int = 0, dtype: Any = np.float32
) -> Job:
    """`among` and `count` are so many samples of the cloud, or 0 for the whole of it."""
    points, queries = (
        (samples(cloud(name), size) if size else cloud(name)).astype(dtype)
        for size in (among, count)
    )

    def nanoflann(library: Any) -> dict[str, Call]:
        shape = (len(queries.rows), k)
        outputs = np.empty(shape, np.int32), np.empty(shape, np.float32)
        search = partial(native_search, library.nearest_neighbors, points, queries)
        return {f"leaf {size}": search((k, size), *outputs) for size in NEIGHBOR_LEAF_SIZES}

    def pykdtree(module: Any) -> dict[str, Call]:
        pairs = list(zip(coordinates(points), coordinates(queries), strict=True))

        def search(size: int) -> list[Array]:
            return [module.KDTree(p, size).query(q, k, sqr_dists=True)[0] for p, q in pairs]

        return {f"leaf {size}": partial(search, size) for size in NEIGHBOR_LEAF_SIZES[1:]}

    joined = Check(lambda ours, theirs: SAME_DISTANCES.difference(ours, np.concatenate(theirs)))
    return Job(
        our_search(pk.nearest_neighbors, points, queries, k),
        [Peer("nanoflann", "", nanoflann, SAME_DISTANCES), Peer("pykdtree", "", pykdtree, joined)],
    )


def coordinates(points: Batch) -> list[Array]:
    """Each cloud as dense rows of three float32."""
    return points.holding(points.rows[:, :3]).astype(np.float32).clouds()


def query_and_group(
    count: int, radii: Sequence[float], channels: int, first: bool = False, dtype: Any = np.float32
) -> Job:
    points, slots = cloud("front"), (16, 32)
    queries, xyz = samples(points, count), coordinates(points)[0]
    centers = coordinates(queries)[0]
    features = inputs.features(*(channels, len(xyz))[:: 1 if first else -1], dtype=dtype)

    def group(indices: Array) -> Array:
        relative = (xyz.take(indices, 0) - centers[:, None]).astype(dtype, copy=False)
        if first:
            return np.concatenate([relative.transpose(2, 0, 1), features.take(indices, 1)])
        return np.concatenate([relative, features.take(indices, 0)], 2)

    def composed(library: Any) -> dict[str, Call]:
        def scales(size: int) -> Call:
            search = partial(native_balls, library.ball_query, points, queries)
            balls = [search(radius, k, size) for radius, k in zip(radii, slots, strict=True)]
            return lambda: [group(find()) for find in balls]

        return {f"leaf {size}": scales(size) for size in BALL_LEAF_SIZES[1:4]}

    def difference(ours: Any, theirs: Any) -> float:
        return max(unequal(a.grouped, b, 1e-3) for a, b in zip(ours, theirs, strict=True))

    search = our_search(pk.query_and_group_scales, points, queries, radii, slots)
    return Job(
        partial(search, features=features, channels_first=first),
        [Peer("nanoflann", "and NumPy take", composed, Check(difference, 0.002, FUSED))],
    )


ROWS = Rows()
add = ROWS.add
add(
    "front, 4096 queries, r 0.5, k 32",
    ball_query,
    "front",
    4096,
    0.5,
    32,
    target=beat(12, "nanoflann"),
)
add(
    "room, 2048 queries, r 0.2, k 64",
    ball_query,
    "room",
    2048,
    0.2,
    64,
    target=beat(10, "nanoflann"),
)
add(
    "scan, 4096 queries, r 0.8, k 32",
    ball_query,
    "scan",
    4096,
    0.8,
    32,
    target=beat(10, "nanoflann"),
)
add(
    "front, 256 queries, r 4.8, k 32",
    ball_query,
    "front",
    256,
    4.8,
    32,
    target=beat(6, "plain loop"),
)
add("small, 512 queries, r 2, k 32", ball_query, "small", 512, 2, 32, target=beat(6, "plain loop"))
for name, count, radius, k in (
    ("front", 4096, 0.1, 16),
    ("front", 1024, 2, 128),
    ("front", 16, 1, 32),
    ("room", 8192, 0.05, 8),
    ("sweeps", 4096, 0.4, 16),
    ("ragged", 2048, 0.8, 16),
    ("regions", 128, 0.4, 16),
):
    add(f"{name}, {count} queries, r {radius}, k {k}", ball_query, name, count, radius, k)
add("front, 4096 queries, r 0.5, k 32, float16", ball_query, "front", 4096, 0.5, 32, np.float16)

add("scan against itself, k 16", nearest_neighbors, "scan", 16, target=beat(5, "nanoflann"))
add(
    "front, 4096 queries, k 32",
    nearest_neighbors,
    "front",
    32,
    count=4096,
    target=beat(5, "nanoflann"),
)
add(
    "front in its 4096 samples, k 3",
    nearest_neighbors,
    "front",
    3,
    among=4096,
    target=beat(6, "nanoflann"),
)
for name, count, k in (
    ("front", 4096, 1),
    ("front", 1024, 256),
    ("room", 2048, 64),
    ("sweeps", 4096, 8),
    ("ragged", 2048, 16),
    ("regions", 128, 16),
):
    add(f"{name}, {count} queries, k {k}", nearest_neighbors, name, k, count=count)
add("small against itself, k 8", nearest_neighbors, "small", 8)
add(
    "front, 4096 queries, k 32, float16",
    nearest_neighbors,
    "front",
    32,
    count=4096,
    dtype=np.float16,
)

add("front, 4096 queries, r 0.1 and 0.5, 1 channel", query_and_group, 4096, (0.1, 0.5), 1)
for layout, first, dtype in inputs.LAYOUTS:
    add(
        f"front, 1024 queries, r 0.5 and 1, 96 {layout}",
        query_and_group,
        1024,
        (0.5, 1),
        96,
        first,
        dtype,
    )
