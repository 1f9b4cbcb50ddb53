"""Top-k and selection sort."""

from functools import partial
from typing import Any

import numpy as np

import pointkern as pk
from peers.checks import Check, unequal
from peers.inputs import cloud
from peers.job import Array, Call, Job, Peer, Rows
from peers.targets import beat


def distances(rows: int, length: int, dtype: Any) -> Array:
    """Squared distances between the points of a scan."""
    points = cloud("front").rows[:, :3].T
    turns = np.arange(length) // points.shape[1]
    columns = np.arange(length) % points.shape[1]
    others = -1 - (np.arange(rows)[:, None] + turns) % points.shape[1]
    squares: Array = np.sum([np.square(axis[columns] - axis[others]) for axis in points], axis=0)
    return squares.astype(dtype)


def top_k(rows: int, length: int, k: int, dtype: Any = np.float32) -> Job:
    values = distances(rows, length, dtype)

    def partition() -> Array:
        positions = np.argpartition(values, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(values, positions, 1).argsort(axis=1)
        return np.take_along_axis(positions, order, 1)

    def topk(torch: Any) -> Call:
        tensor = torch.from_numpy(values)
        return lambda: tensor.topk(k, largest=False).indices

    # Values, because the peers leave the order of ties open.
    check = Check(
        lambda ours, theirs: unequal(ours.values, np.take_along_axis(values, np.asarray(theirs), 1))
    )
    return Job(
        partial(pk.top_k, values, k),
        [
            Peer("NumPy", "argpartition", lambda _: partition, check),
            Peer("PyTorch", "topk", topk, check),
        ],
    )


def selection_sort(rows: int, length: int, k: int, dtype: Any = np.float32) -> Job:
    values = distances(rows, length, dtype)

    def rounds() -> Array:
        ordered, every = values.astype(np.float32), np.arange(rows)
        positions = np.tile(np.arange(length, dtype=np.int32), (rows, 1))
        # Settled slots hold infinity meanwhile, which keeps argmin on whole, dense rows.
        settled = np.empty((rows, k), np.float32)
        for slot in range(k):
            least = ordered.argmin(axis=1)
            for array in (ordered, positions):
                array[:, slot], array[every, least] = array[every, least], array[:, slot].copy()
            settled[:, slot], ordered[:, slot] = ordered[:, slot], np.inf
        ordered[:, :k] = settled
        return positions

    check = Check(lambda ours, theirs: unequal(ours.positions, theirs))
    return Job(
        partial(pk.selection_sort, values, k),
        [Peer("NumPy", "argmin rounds", lambda _: rounds, check)],
    )


ROWS = Rows()
add = ROWS.add
add("1024 rows of 4096, k 32", top_k, 1024, 4096, 32, target=beat(10, "NumPy argpartition"))
for rows, length, k in (
    (256, 4096, 1024),
    (1024, 4096, 3),
    (65536, 16, 3),
    (1, 200000, 4096),
    (1, 4000000, 100),
):
    add(f"{rows} x {length}, k {k}", top_k, rows, length, k)
add("1024 rows of 4096, k 32, float16", top_k, 1024, 4096, 32, np.float16)
add("1024 rows of 4096, k 32", selection_sort, 1024, 4096, 32)
add("1024 rows of 4096, k 32, float16", selection_sort, 1024, 4096, 32, np.float16)
