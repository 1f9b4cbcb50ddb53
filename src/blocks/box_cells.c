#include "blocks/box_cells.h"

#include "blocks/fill.h"
#include "core/check.h"

bool pk_describe_box_cells(pk_context *ctx, const int64_t along[3], pk_reduction reduction,
                           const pk_roi_aware_pool_options *options, pk_box_cells *cells) {
    const int64_t cap = options ? options->points_per_cell : 0;
    *cells = (pk_box_cells){.each = 1, .cap = cap ? cap : INT32_MAX};
    if (!PK_REQUIRE(ctx, along, "cells is NULL"))
        return false;
    for (int axis = 0; axis < 3; axis++) {
        if (!pk_check_count(ctx, "each of cells", along[axis]))
            return false;
        cells->along[axis] = (int32_t)along[axis];
        cells->each = pk_times(cells->each, along[axis]);
    }
    return pk_check_count(ctx, "the product of cells", cells->each) &&
           PK_REQUIRE(ctx, reduction >= PK_REDUCE_SUM && reduction <= PK_REDUCE_MAX,
                      "reduction must be PK_REDUCE_SUM, PK_REDUCE_MEAN or PK_REDUCE_MAX") &&
           PK_REQUIRE(ctx, cap >= 0, "points_per_cell must not be negative");
}

bool pk_check_pooled(pk_context *ctx, const char *name, pk_view *view, unsigned allowed,
                     int64_t channels, const pk_view *boxes, const pk_box_cells *cells) {
    return pk_check_view(ctx, name, view, allowed | PK_GROUPED, channels) &&
           pk_check_same_rows(ctx, name, view, "boxes", boxes) &&
           (!pk_is_given(view) || pk_check_size(ctx, name, "samples", view->samples, cells->each));
}

void pk_reserve_box_cells(pk_context *ctx, const pk_view *points, const pk_view *boxes,
                          pk_box_cells *cells) {
    const int64_t total = pk_total_rows(boxes) * cells->each;
    cells->members = pk_reserve_members(ctx, points, boxes);
    cells->counts = pk_reserve(ctx, total, sizeof *cells->counts);
    cells->ends = pk_reserve(ctx, total, sizeof *cells->ends);
}

PK_PHASE void count_cells(const pk_box_cells *job, pk_span span) {
    const int64_t cap = job->cap;
    pk_located found;
    for (int64_t slot = span.begin; slot < span.end; slot++) {
        pk_member_reader reader;
        if (!pk_open_members(&job->members, slot, &reader))
            continue;
        int32_t *counts = job->counts + reader.item * job->each;
        pk_cell_ends *ends = job->ends + reader.item * job->each;
        for (int64_t count; (count = pk_locate_members(job, &reader, &found)) > 0;) {
            for (int64_t i = 0; i < count; i++) {
                const int32_t cell = found.cells[i], before = counts[cell];
                if (before == cap)
                    continue;
                counts[cell] = before + 1;
                /* Without a branch: a later point writes `last` twice. */
                *(before ? &ends[cell].last : &ends[cell].first) = found.rows[i];
                ends[cell].last = found.rows[i];
            }
        }
    }
}

bool pk_count_next_cells(pk_context *ctx, pk_box_cells *cells) {
    if (cells->members.first_box + cells->members.width == 0) {
        const pk_view counts =
            pk_array(cells->counts, PK_INT32, cells->members.regions.box_batch.total, cells->each);
        pk_fill_bytes(ctx, &counts, 0);
    }
    if (!pk_find_members(ctx, &cells->members))
        return false;
    PK_LAUNCH(ctx, count_cells, cells, pk_member_slots(&cells->members), 2000);
    return true;
}
