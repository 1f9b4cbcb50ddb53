/* Scenes of points and boxes, and the reference test of a point in a box. */
#ifndef TESTS_REGIONS_H
#define TESTS_REGIONS_H

#include "table.h"

/* A point in a box's frame, with z counted from the bottom face, and the box's full size. */
typedef struct placement {
    double at[3], size[3];
    bool inside;
} placement;

/* Exact where the yaw is 0. `enlarge` may be NULL. */
static inline placement place_in_box(const double *point, const double *box, pk_z_origin origin,
                                     const float *enlarge) {
    float x = (float)(point[0] - box[0]), y = (float)(point[1] - box[1]);
    float z = (float)(point[2] - box[2]), depth = enlarge ? enlarge[2] : 0;
    float bottom = (origin == PK_Z_CENTER ? (float)box[5] / -2 : 0) - depth / 2;
    float top = (origin == PK_Z_CENTER ? (float)box[5] / 2 : (float)box[5]) + depth / 2;
    placement p = {
        .at = {x * cos(box[6]) + y * sin(box[6]), y * cos(box[6]) - x * sin(box[6]), z - bottom}};
    p.inside = is_finite_point(point) && isfinite(box[6]) && z >= bottom && z <= top;
    for (int axis = 0; axis < 3; axis++) {
        p.size[axis] = (float)box[3 + axis] + (enlarge ? enlarge[axis] : 0);
        p.inside &= isfinite(box[axis]) && isfinite(box[3 + axis]) && box[3 + axis] >= 0;
        p.inside &= axis == 2 || fabs(p.at[axis]) < p.size[axis] / 2;
    }
    return p;
}

/* Boxes among random_points() of the same reach. A third are upright and on their lattice, so that
 * points lie on faces; a few are invalid, flat, vast or far away. */
static inline table random_regions(rng *source, batch shape, pk_type type, double reach,
                                   double size, pk_z_origin origin) {
    static const double odd[] = {NAN, INFINITY, -1, 0, 10000};
    table boxes = new_table(shape, 7, type);
    boxes.z_origin = origin;
    for (double *box = boxes.values; box < boxes.values + element_count(&boxes); box += 7) {
        bool on_lattice = random_below(source, 3) == 0;
        for (int i = 0; i < 6; i++) {
            double value = i < 3 ? random_between(source, -reach, reach) / (i == 2 ? 4 : 1)
                                 : random_between(source, size / 3, i == 5 ? reach : size);
            double step = reach / (i < 3 ? 8 : 4);
            box[i] = on_lattice ? ceil(value / step) * step : value;
        }
        box[6] = on_lattice ? 0 : random_between(source, -7, 7);
        if (random_below(source, 8) == 0) {
            int64_t field = random_below(source, 7);
            box[field] = odd[random_below(source, LENGTH(odd) - (field == 6))];
        }
        for (int i = 0; i < 7; i++)
            box[i] = round_to(type, box[i]);
    }
    return boxes;
}

/* The reference turns points in double, so it cannot judge those within rounding of a turned box's
 * side, or of a border between its `cells` by `cells` columns. This makes them NaN. */
static inline void drop_doubtful_points(table *points, const table *boxes, const float *enlarge,
                                        const int64_t cells[2]) {
    for (int64_t cloud = 0; cloud < boxes->batch.clouds; cloud++) {
        for (int64_t b = 0; b < rows_of(boxes->batch, cloud); b++) {
            const double *box = row_at(boxes, cloud, b);
            for (int64_t i = 0; box[6] != 0 && i < rows_of(points->batch, cloud); i++) {
                double *point = row_at(points, cloud, i);
                placement p = place_in_box(point, box, boxes->z_origin, enlarge);
                double doubt = 2e-6 * (fabs(p.at[0]) + fabs(p.at[1]));
                for (int axis = 0; axis < 2; axis++) {
                    double width = p.size[axis] / (cells ? (double)cells[axis] : 1);
                    if (fabs(p.at[axis]) < p.size[axis] &&
                        fabs(remainder(p.at[axis] + p.size[axis] / 2, width)) <
                            doubt + 1e-6 * p.size[axis])
                        point[0] = NAN;
                }
            }
        }
    }
}

#endif
