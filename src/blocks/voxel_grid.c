#include "blocks/voxel_grid.h"

#include "blocks/points.h"
#include "core/check.h"

/* The multiplier is 2^shift / value rounded up; its error stays below 1 / value in any quotient. */
static pk_divisor make_divisor(int32_t value) {
    int shift = 31 + pk_bit_width((uint64_t)value - 1);
    uint64_t multiplier = (((uint64_t)1 << shift) - 1) / (uint64_t)value + 1;
    return (pk_divisor){(uint32_t)value, (uint32_t)multiplier, shift};
}

static bool describe_axis(pk_context *ctx, const pk_voxel_grid *grid, int axis,
                          pk_voxel_space *space) {
    const char name = (char)('x' + axis);
    double min = grid->min[axis], max = grid->max[axis];
    float size = (float)grid->size[axis];
    if (!PK_REQUIRE(ctx, size > 0, "the grid's size along %c must be positive, not %g", name,
                    size) ||
        !PK_REQUIRE(ctx, isfinite((float)min) && isfinite((float)max) && min < max,
                    "the grid's min and max along %c must be finite and ascend, but are %g and %g",
                    name, min, max))
        return false;
    float cells = roundf((float)(max - min) / size);
    if (!PK_REQUIRE(ctx, cells >= 1 && cells < 0x1p31F,
                    "the grid has %g cells along %c, but needs from 1 to 2^31 - 1", cells, name))
        return false;
    space->min[axis] = min;
    space->size[axis] = size;
    space->cells[axis] = (int32_t)cells;
    return true;
}

bool pk_describe_voxel_space(pk_context *ctx, const pk_voxel_grid *grid, pk_voxel_space *space) {
    if (!PK_REQUIRE(ctx, grid, "grid is NULL") || !pk_check_reserved(ctx, "grid", grid->reserved) ||
        !PK_REQUIRE(ctx, grid->order == PK_ORDER_XYZ || grid->order == PK_ORDER_ZYX,
                    "the grid's order must be PK_ORDER_XYZ or PK_ORDER_ZYX") ||
        !describe_axis(ctx, grid, 0, space) || !describe_axis(ctx, grid, 1, space) ||
        !describe_axis(ctx, grid, 2, space))
        return false;
    int minor = grid->order == PK_ORDER_XYZ ? 2 : 0, major = 2 - minor;
    space->steps[minor] = 1;
    space->steps[1] = space->cells[minor];
    space->steps[major] = space->steps[1] * space->cells[1];
    int64_t cells = pk_times(space->steps[major], space->cells[major]);
    space->last_key = cells - 1;
    space->middle = make_divisor(space->cells[1]);
    space->minor = make_divisor(space->cells[minor]);
    return PK_REQUIRE(ctx, cells < INT64_MAX, "the grid has too many cells even for int64 keys");
}

bool pk_check_key_type(pk_context *ctx, const pk_view *keys, const pk_voxel_space *space) {
    return PK_REQUIRE(ctx, keys->type == PK_INT64 || pk_key_type(space) == PK_INT32,
                      "keys has int32, but a grid of %d x %d x %d cells needs int64",
                      space->cells[0], space->cells[1], space->cells[2]);
}

typedef struct keying {
    pk_voxel_space space;
    pk_view points;
    void *keys;
    pk_type key_type;
} keying;

/* Clears `inside` in the lanes that are off the grid, whose cell is then meaningless. The quotient
 * is tested before its conversion, which NaN and huge values would make undefined. */
PK_INLINE vi cell_along(const pk_voxel_space *space, int axis, vf offset, vm *inside) {
    vf quotient = offset / vf_splat(space->size[axis]), zero = vf_splat(0);
    vm on_grid = vf_ge(quotient, zero) & vf_lt(quotient, vf_splat((float)space->cells[axis]));
    *inside &= on_grid;
    return vf_truncate(vf_select(on_grid, quotient, zero));
}

PK_INLINE void store_keys(const keying *job, int64_t item, vxyz offset, int64_t count) {
    const pk_voxel_space *space = &job->space;
    vm inside = vm_first(PK_LANES);
    vi x = cell_along(space, 0, offset.x, &inside), y = cell_along(space, 1, offset.y, &inside),
       z = cell_along(space, 2, offset.z, &inside);
    if (job->key_type == PK_INT32) {
        vu key = (vu)x * (uint32_t)space->steps[0] + (vu)y * (uint32_t)space->steps[1] +
                 (vu)z * (uint32_t)space->steps[2];
        vi_store_first((int32_t *)job->keys + item, vi_select(inside, (vi)key, vi_splat(-1)),
                       count);
        return;
    }
    int32_t cells[3][PK_LANES];
    vi_store(cells[0], vi_select(inside, x, vi_splat(-1)));
    vi_store(cells[1], y);
    vi_store(cells[2], z);
    PK_NO_UNROLL
    for (int64_t i = 0; i < pk_min(count, PK_LANES); i++) {
        int64_t key = cells[0][i] * space->steps[0] + cells[1][i] * space->steps[1] +
                      cells[2][i] * space->steps[2];
        ((int64_t *)job->keys)[item + i] = key | -(cells[0][i] < 0);
    }
}

PK_INLINE vxyz less_min(vxyz point, const double min[3]) {
    return (vxyz){point.x - (float)min[0], point.y - (float)min[1], point.z - (float)min[2]};
}

/* The usual case, as a loop with no decisions in it. Returns the first row that it leaves. */
PK_INLINE int64_t find_usual_keys(keying job, pk_piece piece, const char *rows) {
    const int64_t stride = job.points.row_stride;
    int64_t row = piece.begin;
    if (job.points.type != PK_FLOAT32 || job.points.channel_stride != 4 || stride < 4 ||
        stride > 1024 || job.key_type != PK_INT32)
        return row;
    for (; row + PK_LANES < piece.end; row += PK_LANES) {
        vxyz point = vxyz_read(&job.points, rows + row * stride, PK_LANES + 1);
        store_keys(&job, piece.first + row, less_min(point, job.space.min), PK_LANES);
    }
    return row;
}

PK_PHASE void find_keys(const keying *shared, pk_span span) {
    const keying job = *shared;
    const pk_batch batch = pk_batch_of(&job.points);
    PK_FOR_EACH_PIECE (piece, &batch, span) {
        const char *rows = pk_row(&job.points, piece.cloud, 0);
        for (int64_t row = find_usual_keys(job, piece, rows); row < piece.end; row += PK_LANES) {
            const char *from = rows + row * job.points.row_stride;
            int64_t left = piece.end - row;
            vxyz offset = job.points.type == PK_FLOAT64
                              ? vxyz_read_relative(&job.points, from, left, job.space.min)
                              : less_min(vxyz_read(&job.points, from, left), job.space.min);
            store_keys(&job, piece.first + row, offset, left);
        }
    }
}

void pk_find_voxel_keys(pk_context *ctx, const pk_voxel_space *space, const pk_view *points,
                        void *keys, pk_type key_type) {
    keying job = {*space, *points, keys, key_type};
    PK_LAUNCH(ctx, find_keys, &job, pk_total_rows(points), 0.8);
}
