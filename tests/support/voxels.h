/* The contract's voxel grid, for the references of several suites. */
#ifndef TESTS_VOXELS_H
#define TESTS_VOXELS_H

#include <math.h>

#include "table.h"

static inline double cells_along(const pk_voxel_grid *grid, int axis) {
    return roundf((float)(grid->max[axis] - grid->min[axis]) / (float)grid->size[axis]);
}

/* The point's key, and its cell in the grid's order; all -1 if it is off the grid. */
static inline int64_t naive_key(const pk_voxel_grid *grid, const double *point, pk_type type,
                                double cell[3]) {
    int64_t key = 0;
    for (int i = 0; i < 3; i++) {
        int axis = grid->order == PK_ORDER_ZYX ? 2 - i : i;
        float offset = type == PK_FLOAT64 ? (float)(point[axis] - grid->min[axis])
                                          : (float)point[axis] - (float)grid->min[axis];
        cell[i] = floorf(offset / (float)grid->size[axis]);
        if (!(cell[i] >= 0 && cell[i] < cells_along(grid, axis))) {
            cell[0] = cell[1] = cell[2] = -1;
            return -1;
        }
        key = key * (int64_t)cells_along(grid, axis) + (int64_t)cell[i];
    }
    return key;
}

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
