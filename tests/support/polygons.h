/* Random boxes. */
#ifndef TESTS_POLYGONS_H
#define TESTS_POLYGONS_H

#include <string.h>

#include "table.h"

/* Sides from 0.5 to 4, with centers within `reach` of the origin. Some are upright and on a
 * lattice, so that faces coincide; some repeat an earlier box; a few are flat or invalid. */
static inline table crowded_boxes(rng *source, batch shape, pk_type type, double reach) {
    static const double broken[] = {NAN, INFINITY, -INFINITY, -1, 0};
    table boxes = new_table(shape, 7, type);
    boxes.z_origin = random_below(source, 2) ? PK_Z_CENTER : PK_Z_BOTTOM;
    for (int64_t i = 0; i < element_count(&boxes) / 7; i++) {
        double *box = boxes.values + 7 * i;
        int64_t kind = random_below(source, 16);
        for (int field = 0; field < 7; field++) {
            double limit = field < 2 ? reach : field == 2 ? 1 : 7;
            double value = field / 3 == 1 ? random_between(source, 0.5, 4)
                                          : random_between(source, -limit, limit);
            box[field] = round_to(type, kind >= 4 ? value : field == 6 ? 0 : round(value));
        }
        if (kind == 14 && i > 0)
            memcpy(box, boxes.values + 7 * random_below(source, i), sizeof(double[7]));
        if (kind == 15) {
            int64_t field = random_below(source, 7);
            box[field] = broken[random_below(source, LENGTH(broken))];
        }
    }
    return boxes;
}

/* One cloud, with z at the center. */
static inline table centered_boxes(pk_type type, int64_t rows, const double *values) {
    table boxes = table_of(type, rows, 7, values);
    boxes.z_origin = PK_Z_CENTER;
    return boxes;
}

/* Half the spacing of a type's values just below 2. */
static inline double rounding_of(pk_type type) {
    return type == PK_FLOAT16 ? 0x1p-11 : type == PK_BFLOAT16 ? 0x1p-8 : 0;
}

#endif
