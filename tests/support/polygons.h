/* Random boxes, and their overlap by clipping polygons in double. */
#ifndef TESTS_POLYGONS_H
#define TESTS_POLYGONS_H

#include <string.h>

#include "table.h"

static inline bool is_sound_box(const double *box) {
    for (int field = 0; field < 7; field++)
        if (!isfinite((float)box[field]))
            return false;
    return box[3] >= 0 && box[4] >= 0 && box[5] >= 0;
}

typedef struct polygon {
    int count;
    double x[16], y[16];
} polygon;

/* The part with x * nx + y * ny <= limit. */
static inline polygon clip_polygon(const polygon *whole, double nx, double ny, double limit) {
    polygon part = {0};
    for (int i = 0; i < whole->count; i++) {
        int j = (i + 1) % whole->count;
        double here = whole->x[i] * nx + whole->y[i] * ny - limit;
        double next = whole->x[j] * nx + whole->y[j] * ny - limit;
        if (here <= 0) {
            part.x[part.count] = whole->x[i];
            part.y[part.count++] = whole->y[i];
        }
        if ((here < 0 && next > 0) || (here > 0 && next < 0)) {
            double share = here / (here - next);
            part.x[part.count] = whole->x[i] + share * (whole->x[j] - whole->x[i]);
            part.y[part.count++] = whole->y[i] + share * (whole->y[j] - whole->y[i]);
        }
    }
    return part;
}

static inline double clipped_area(const double *a, const double *b) {
    polygon shape = {.count = 4};
    for (int i = 0; i < 4; i++) {
        double along = (i % 3 ? -a[3] : a[3]) / 2, across = (i < 2 ? a[4] : -a[4]) / 2;
        shape.x[i] = along * cos(a[6]) - across * sin(a[6]);
        shape.y[i] = along * sin(a[6]) + across * cos(a[6]);
    }
    double nx = cos(b[6]), ny = sin(b[6]), area = 0;
    for (int side = 0; side < 4; side++) {
        shape = clip_polygon(&shape, nx, ny,
                             (b[0] - a[0]) * nx + (b[1] - a[1]) * ny + b[3 + side % 2] / 2);
        double turned = -ny;
        ny = nx;
        nx = turned;
    }
    for (int i = 0, j = shape.count - 1; i < shape.count; j = i++)
        area += (shape.x[j] * shape.y[i] - shape.x[i] * shape.y[j]) / 2;
    return area;
}

static inline double true_overlap(const double *a, pk_z_origin a_origin, const double *b,
                                  pk_z_origin b_origin, pk_overlap_options options) {
    if (!is_sound_box(a) || !is_sound_box(b))
        return 0;
    double shared = clipped_area(a, b), a_size = a[3] * a[4], b_size = b[3] * b[4];
    if (options.by_volume) {
        double a_bottom = a_origin == PK_Z_CENTER ? -a[5] / 2 : 0;
        double b_bottom = b[2] - a[2] - (b_origin == PK_Z_CENTER ? b[5] / 2 : 0);
        shared *= fmax(0, fmin(a_bottom + a[5], b_bottom + b[5]) - fmax(a_bottom, b_bottom));
        a_size *= a[5];
        b_size *= b[5];
    }
    if (shared <= 0 || a_size == 0 || b_size == 0)
        return 0;
    if (options.measure == PK_OVERLAP_INTERSECTION)
        return shared;
    return shared / (options.measure == PK_OVERLAP_IOU ? a_size + b_size - shared : a_size);
}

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
