/* Scenes of points and boxes. */
#ifndef TESTS_REGIONS_H
#define TESTS_REGIONS_H

#include "table.h"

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

#endif
