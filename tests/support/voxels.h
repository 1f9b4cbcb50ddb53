/* What the tests of voxel operators share. */
#ifndef TESTS_VOXELS_H
#define TESTS_VOXELS_H

#include <math.h>

#include "table.h"

/* Rounds `points` to a lattice of 2^-10 m. Returns them as float64 at map coordinates, which is
 * then exact, and moves the grid with them. */
static inline table move_to_map(table *points, pk_voxel_grid *grid) {
    const double place[3] = {246805, 4002327, 12};
    table moved = new_table(points->batch, 3, PK_FLOAT64);
    for (int64_t i = 0; i < element_count(points); i++) {
        points->values[i] = round(points->values[i] * 1024) / 1024;
        moved.values[i] = points->values[i] + place[i % 3];
    }
    for (int axis = 0; axis < 3; axis++) {
        grid->min[axis] += place[axis];
        grid->max[axis] += place[axis];
    }
    return moved;
}

#endif
