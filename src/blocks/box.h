/* Boxes in any layout and type, as float32 vectors or as packed planes. */
#ifndef PK_BLOCKS_BOX_H
#define PK_BLOCKS_BOX_H

#include "blocks/elements.h"
#include "blocks/sine.h"

/* One box in each lane. z is the caller's own, whichever its origin, and sizes are full ones.
 * An invalid box has NaN for its position and sizes, so that every comparison with it fails. A
 * float64 field beyond float32's range counts as infinite. */
typedef struct vbox {
    vf x, y, z, dx, dy, dz, cos, sin;
} vbox;

PK_INLINE vm vbox_is_valid(vbox box) { return vf_eq(box.x, box.x); }

/* The faces lie at these heights above the box's z. Both are exact. */
PK_INLINE vf pk_box_bottom(vf dz, pk_z_origin origin) {
    return vf_mul(dz, vf_splat(origin == PK_Z_BOTTOM ? 0.0F : -0.5F));
}

PK_INLINE vf pk_box_top(vf dz, pk_z_origin origin) {
    return vf_mul(dz, vf_splat(origin == PK_Z_BOTTOM ? 1.0F : 0.5F));
}

typedef struct vxy {
    vf x, y;
} vxy;

/* A direction, or an offset from the box's centre, in the box's frame: x is along its heading. */
PK_INLINE vxy vbox_turn_into(vbox box, vf x, vf y) {
    return (vxy){vf_mul(x, box.cos) + vf_mul(y, box.sin), vf_mul(y, box.cos) - vf_mul(x, box.sin)};
}

/* Reading the caller's rows */

enum { PK_BOX_YAW = 6, PK_BOX_YAW_REST, PK_BOX_FIELDS };

static __attribute__((noinline, unused)) void
pk_read_box_fields(const pk_view *view, const char *row, int64_t count,
                   float fields[PK_BOX_FIELDS][PK_LANES]) {
    const int64_t stride = view->row_stride, step = view->channel_stride;
    vf_store(fields[PK_BOX_YAW_REST], vf_splat(0));
    for (int field = 0; field <= PK_BOX_YAW; field++)
        vf_store(fields[field], vf_load_elements(row + field * step, view->type, stride, count));
    if (view->type != PK_FLOAT64)
        return;
    for (int64_t i = 0; i < pk_min(count, PK_LANES); i++, row += stride) {
        double yaw = *(const pk_any_f64 *)(row + PK_BOX_YAW * step);
        if (__builtin_fabsf(fields[PK_BOX_YAW][i]) <= PK_LARGEST_PLAIN_ANGLE)
            fields[PK_BOX_YAW_REST][i] = (float)(yaw - fields[PK_BOX_YAW][i]);
        for (int field = 3; field < PK_BOX_YAW; field++) /* a tiny negative size rounds to -0 */
            if (*(const pk_any_f64 *)(row + field * step) < 0)
                fields[field][i] = -1;
    }
}

/* The first `count` rows from `row` on; `count` is at least 1 and may exceed PK_LANES, and other
 * lanes are boxes of no size. */
PK_INLINE vbox vbox_read(const pk_view *view, const char *row, int64_t count) {
    const int64_t stride = view->row_stride, step = view->channel_stride;
    vf field[PK_BOX_FIELDS] = {0};
    if (count >= PK_LANES && view->type == PK_FLOAT32 && step == 4) {
        vi front[4], back[4];
        vi_load_columns(row, stride, front);
        vi_load_columns(row + 12, stride, back);
        PK_UNROLL
        for (int i = 0; i <= PK_BOX_YAW; i++)
            field[i] = vf_from_bits(i < 4 ? front[i] : back[i - 3]);
    } else if (PK_LANES > 1 && count > PK_LANES && pk_size_of(view->type) == 2 && step == 2 &&
               stride >= 14 && stride <= 1024) { /* reads two bytes past each row */
        vi words[4];
        vi_load_columns(row, stride, words);
        PK_UNROLL
        for (int i = 0; i <= PK_BOX_YAW; i++) {
            uint16_t halves[PK_LANES];
            vi_store_16(halves, words[i / 2] >> (i % 2 * 16));
            field[i] = vf_load_as(halves, view->type);
        }
    } else {
        float fields[PK_BOX_FIELDS][PK_LANES];
        pk_read_box_fields(view, row, count, fields);
        PK_UNROLL
        for (int i = 0; i < PK_BOX_FIELDS; i++)
            field[i] = vf_load(fields[i]);
    }

    /* value - value is 0, or NaN for a value that is not finite. */
    vf spoiler = vf_select(vf_lt(vf_min(vf_min(field[3], field[4]), field[5]), vf_splat(0)),
                           vf_splat(NAN), vf_splat(0));
    PK_UNROLL
    for (int i = 0; i <= PK_BOX_YAW; i++)
        spoiler += field[i] - field[i]; // NOLINT(misc-redundant-expression)
    vheading heading = vf_heading(field[PK_BOX_YAW], field[PK_BOX_YAW_REST]);
    return (vbox){field[0] + spoiler, field[1] + spoiler, field[2] + spoiler, field[3] + spoiler,
                  field[4] + spoiler, field[5] + spoiler, heading.cos,        heading.sin};
}

/* A row's x, y or z exactly, for subtracting in double. */
PK_INLINE double pk_box_coordinate(const pk_view *view, const char *row, int axis) {
    return pk_load_double(row + axis * view->channel_stride, view->type);
}

/* Planes */

typedef struct pk_box_planes {
    float *x, *y, *z, *dx, *dy, *dz, *cos, *sin;
} pk_box_planes;

PK_INLINE vbox vbox_load(const pk_box_planes *planes, int64_t at) {
    return (vbox){vf_load(planes->x + at),   vf_load(planes->y + at),  vf_load(planes->z + at),
                  vf_load(planes->dx + at),  vf_load(planes->dy + at), vf_load(planes->dz + at),
                  vf_load(planes->cos + at), vf_load(planes->sin + at)};
}

PK_INLINE vbox vbox_splat(const pk_box_planes *planes, int64_t at) {
    return (vbox){vf_splat(planes->x[at]),   vf_splat(planes->y[at]),  vf_splat(planes->z[at]),
                  vf_splat(planes->dx[at]),  vf_splat(planes->dy[at]), vf_splat(planes->dz[at]),
                  vf_splat(planes->cos[at]), vf_splat(planes->sin[at])};
}

PK_INLINE void vbox_store_first(const pk_box_planes *planes, int64_t at, vbox box, int64_t count) {
    float *const to[] = {planes->x,  planes->y,  planes->z,   planes->dx,
                         planes->dy, planes->dz, planes->cos, planes->sin};
    const vf values[] = {box.x, box.y, box.z, box.dx, box.dy, box.dz, box.cos, box.sin};
    PK_UNROLL
    for (int i = 0; i < 8; i++)
        vf_store_first(to[i] + at, values[i], count);
}

/* A batch of boxes as planes indexed by item. */
typedef struct pk_packed_boxes {
    pk_view source; /* bound; it also has the z origin */
    pk_batch batch;
    pk_box_planes planes;
    double *centres; /* NULL, or the exact x, y, z of each item, even of an invalid one */
} pk_packed_boxes;

#define pk_reserve_packed_boxes PK_VARIANT(pk_reserve_packed_boxes)
#define pk_pack_boxes PK_VARIANT(pk_pack_boxes)

/* Binds the view too. Ask for centres when the boxes, or what they are compared with, are float64.
 * For narrower types a float32 subtraction gives the same bits as one in double. */
pk_packed_boxes pk_reserve_packed_boxes(pk_context *ctx, const pk_view *boxes, bool with_centres);

/* One launch packs both. `more` may be NULL. */
void pk_pack_boxes(pk_context *ctx, const pk_packed_boxes *boxes, const pk_packed_boxes *more);

/* For a phase that saves that launch by packing the boxes itself. */
PK_INLINE void pk_pack_box_span(const pk_packed_boxes *packed, pk_span span) {
    const pk_view *view = &packed->source;
    const pk_box_planes planes = packed->planes;
    PK_FOR_EACH_PIECE (piece, &packed->batch, span) {
        const char *rows = pk_row(view, piece.cloud, 0);
        for (int64_t row = piece.begin; row < piece.end; row += PK_LANES) {
            vbox box = vbox_read(view, rows + row * view->row_stride, piece.end - row);
            vbox_store_first(&planes, piece.first + row, box, piece.end - row);
        }
        for (int64_t row = piece.begin; packed->centres && row < piece.end; row++)
            for (int axis = 0; axis < 3; axis++)
                packed->centres[3 * (piece.first + row) + axis] =
                    pk_box_coordinate(view, rows + row * view->row_stride, axis);
    }
}

#endif
