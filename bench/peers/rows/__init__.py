"""Every row of the comparison. A function named after an operator makes that operator's jobs."""

from peers.job import Row
from peers.rows import boxes, grouping, regions, sampling, search, selection, stress, voxels


def all_rows(threads: int) -> list[Row]:
    families = (search, sampling, selection, grouping, voxels, boxes, regions)
    rows = [row for family in families for row in family.ROWS]
    return [*rows, *stress.thread_rows(rows, max(threads, 2)), *stress.input_rows()]
