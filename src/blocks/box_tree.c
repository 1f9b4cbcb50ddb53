#include "blocks/box_tree.h"

void pk_reserve_box_tree(pk_context *ctx, pk_box_tree *tree, bool has_labels, uint64_t *keys) {
    const pk_batch batch = tree->candidates.boxes.batch;
    const int top = pk_top_level(pk_most_rows(&batch));
    tree->level_starts[0] = 0;
    for (int level = 0; level <= PK_MOST_LEVELS; level++)
        tree->level_starts[level + 1] = tree->level_starts[level] +
                                        (batch.total >> level * PK_BRANCH_BITS) +
                                        (level ? batch.clouds : 0);
    const int64_t entries = tree->level_starts[top + 1];
    tree->batch = batch;
    tree->slots = pk_reserve(ctx, batch.total, sizeof(int32_t));
    tree->rows = pk_reserve(ctx, batch.total, sizeof(int32_t));
    tree->bounds = pk_reserve_bounds(ctx, entries);
    tree->best_ranks = pk_reserve(ctx, entries, sizeof(int32_t));
    if (has_labels) {
        tree->low_classes = pk_reserve(ctx, entries, sizeof(int32_t));
        tree->high_classes = pk_reserve(ctx, entries, sizeof(int32_t));
    }
    tree->keys = keys;
    if (top > 0)
        tree->sorter = pk_reserve_sorter(ctx, batch, sizeof *keys);
}

/* Labels that share a class are told apart later. */
PK_INLINE vi classes_of(const int32_t *labels, const int32_t rows[PK_LANES]) {
    vi label = vi_gather(labels, vi_load(rows));
    return (label ^ (label >> 16)) & 0xffff;
}

typedef struct vcandidate {
    vbox box;
    vxy reach; /* NaN for a box that takes no part in suppression */
    vi class;
    vm takes_part;
} vcandidate;

/* Every lane needs a real rank. Also gives the boxes' rows. */
PK_INLINE vcandidate fetch_candidates(const pk_candidates *from, int64_t cloud, vi ranks,
                                      int32_t rows[PK_LANES]) {
    const int64_t first = pk_first_item(&from->boxes.batch, cloud);
    vi_store(rows, vi_gather(from->ranking + first, ranks));
    vcandidate found = {.box = vbox_fetch(pk_box_rows_of(&from->boxes, cloud), rows, 1)};
    found.takes_part = vbox_is_valid(found.box) & vi_lt(ranks, vi_splat((int32_t)from->most));
    found.reach = from->by_distance ? (vxy){vf_splat(from->reach), vf_splat(from->reach)}
                                    : vbox_reach(found.box, from->by_volume);
    vf spoiler =
        vf_select(found.takes_part, vf_splat(from->reach == from->reach ? 0 : NAN), vf_splat(NAN));
    found.reach = (vxy){found.reach.x + spoiler, found.reach.y + spoiler};
    if (from->labels)
        found.class = classes_of(from->labels + first, rows);
    return found;
}

/* The next `count` numbers from `first` on, and 0 in other lanes. */
PK_INLINE vi numbers_from(int64_t first, int64_t count) {
    return vi_select(vm_first(count), (vi)((vu)vi_iota() + (uint32_t)first), vi_splat(0));
}

/* Moves bit i of the low 16 to bit 2i. */
PK_INLINE vu spread_bits(vu value) {
    value &= 0xffff;
    value = (value | value << 8) & 0x00ff00ff;
    value = (value | value << 4) & 0x0f0f0f0f;
    value = (value | value << 2) & 0x33333333;
    return (value | value << 1) & 0x55555555;
}

/* A key is 16 bits of class, 8 of cell size and 40 of cell. Cell sizes go up in steps of four, and
 * are never much finer than the coordinates themselves. */
PK_PHASE void make_keys(const pk_box_tree *tree, pk_span span) {
    PK_FOR_EACH_PIECE (piece, &tree->batch, span) {
        for (int64_t rank = piece.begin; rank < piece.end; rank += PK_LANES) {
            int32_t rows[PK_LANES];
            vcandidate c = fetch_candidates(&tree->candidates, piece.cloud,
                                            numbers_from(rank, piece.end - rank), rows);
            const vf zero = vf_splat(0);
            vm is_active = vf_ge(c.reach.x, zero);
            vf x = vf_select(is_active, c.box.x, zero), y = vf_select(is_active, c.box.y, zero);
            vf size = vf_max(vf_max(c.reach.x, c.reach.y), vf_max(vf_abs(x), vf_abs(y)) * 0x1p-22F);
            vi exponent = vf_bits(vunit_near(size).length) >> 23 | 1;
            vf scale = vf_from_bits((254 - exponent) << 23);

            /* Without the offset, cells either side of 0 would differ in every bit, and the sort
             * would need more passes. */
            vu column = (vu)vf_floor(x * scale) + 0x55555, line = (vu)vf_floor(y * scale) + 0x55555;
            vu top = spread_bits((column >> 16 & 15) | (line >> 12 & 0xf0));
            uint32_t low[PK_LANES], high[PK_LANES];
            vi_store(low, (vi)(spread_bits(column) | spread_bits(line) << 1));
            vi_store(high,
                     (vi)((top & 0x55) | top >> 8 << 1 | (vu)exponent << 8 | (vu)c.class << 16));
            for (int64_t i = 0; i < pk_min(piece.end - rank, PK_LANES); i++)
                tree->keys[piece.first + rank + i] = (uint64_t)high[i] << 32 | low[i];
        }
    }
}

typedef struct building {
    pk_box_tree tree;
    const int32_t *order; /* NULL if slots are ranks */
    int below;            /* the last level that is filled */
} building;

PK_PHASE void fill_slots(const building *job, pk_span span) {
    const pk_box_tree *tree = &job->tree;
    PK_FOR_EACH_PIECE (piece, &tree->batch, span) {
        for (int64_t slot = piece.begin; slot < piece.end; slot += PK_LANES) {
            const int64_t item = piece.first + slot, left = piece.end - slot;
            vi ranks =
                job->order ? vi_load_first(job->order + item, left) : numbers_from(slot, left);
            int32_t rows[PK_LANES], places[PK_LANES];
            vcandidate c = fetch_candidates(&tree->candidates, piece.cloud, ranks, rows);
            vbounds_store_first(tree->bounds, item, vbounds_around(c.box, c.reach), left);
            vi_store_first(tree->rows + item, vi_load(rows), left);
            vi_store_first(tree->best_ranks + item, ranks, left);
            if (tree->low_classes) {
                vi_store_first(tree->low_classes + item, c.class, left);
                vi_store_first(tree->high_classes + item, c.class, left);
            }
            if (tree->zeroed)
                vi_store_first(tree->zeroed + item, vi_splat(0), left);
            vi_store(places, vi_select(c.takes_part, numbers_from(slot, left), vi_splat(-1)));
            for (int64_t i = 0; i < pk_min(left, PK_LANES); i++)
                tree->slots[piece.first + tree->best_ranks[item + i]] = places[i];
        }
    }
}

/* The least of up to 16 values, leaving out NaN. With a sign of -1, the greatest. */
PK_INLINE float extreme_float(const float *values, int64_t count, float sign) {
    vf least = vf_splat(INFINITY);
    for (int64_t i = 0; i < count; i += PK_LANES)
        least = vf_select(vm_first(count - i),
                          vf_min(vf_load_first(values + i, count - i) * sign, least), least);
    return vf_reduce_min(least) * sign;
}

PK_INLINE int32_t extreme_integer(const int32_t *values, int64_t count, int32_t sign) {
    vi least = vi_splat(INT32_MAX);
    for (int64_t i = 0; i < count; i += PK_LANES)
        least = vi_select(vm_first(count - i),
                          vi_min(vi_load_first(values + i, count - i) * sign, least), least);
    return vi_reduce_min(least) * sign;
}

PK_INLINE void enclose(const pk_box_tree *tree, int64_t entry, int64_t child, int64_t count) {
    const pk_bounds bounds = tree->bounds;
    bounds.low_x[entry] = extreme_float(bounds.low_x + child, count, 1);
    bounds.low_y[entry] = extreme_float(bounds.low_y + child, count, 1);
    bounds.high_x[entry] = extreme_float(bounds.high_x + child, count, -1);
    bounds.high_y[entry] = extreme_float(bounds.high_y + child, count, -1);
    tree->best_ranks[entry] = extreme_integer(tree->best_ranks + child, count, 1);
    if (tree->low_classes) {
        tree->low_classes[entry] = extreme_integer(tree->low_classes + child, count, 1);
        tree->high_classes[entry] = extreme_integer(tree->high_classes + child, count, -1);
    }
}

/* The items are the slots; the first one under each entry makes it. */
PK_PHASE void fill_level(const building *job, pk_span span) {
    const pk_box_tree *tree = &job->tree;
    const int below = job->below, level = below + 1;
    PK_FOR_EACH_PIECE (piece, &tree->batch, span) {
        int64_t children = pk_entries_at(pk_cloud_rows(&tree->batch, piece.cloud), below);
        int64_t first = pk_first_entry(tree, piece.cloud, level);
        int64_t first_child = pk_first_entry(tree, piece.cloud, below);
        for (int64_t i = pk_entries_at(piece.begin, level); i < pk_entries_at(piece.end, level);
             i++)
            enclose(tree, first + i, first_child + i * PK_BRANCHES,
                    pk_min(children - i * PK_BRANCHES, PK_BRANCHES));
    }
}

static bool every_cloud_has(const pk_view *boxes, int64_t rows) {
    const pk_batch batch = pk_batch_of(boxes);
    for (int64_t cloud = 0; cloud < batch.clouds; cloud++)
        if (pk_cloud_rows(&batch, cloud) < rows)
            return false;
    return true;
}

int pk_build_box_tree(pk_context *ctx, pk_box_tree *tree, const pk_view *boxes) {
    int64_t most_slots = pk_most_boxes(boxes);
    if (tree->candidates.most < most_slots && every_cloud_has(boxes, tree->candidates.most)) {
        most_slots = tree->candidates.most;
        tree->batch = tree->sorter.batch = pk_fixed_batch(boxes->clouds, most_slots);
    }
    const int top = pk_top_level(most_slots);
    building job = {.tree = *tree};
    if (top > 0) {
        PK_LAUNCH(ctx, make_keys, tree, tree->batch.total, 4);
        pk_sort(ctx, &tree->sorter, tree->keys);
        job.order = tree->sorter.order;
    }
    PK_LAUNCH(ctx, fill_slots, &job, tree->batch.total, 4);
    for (; job.below < top; job.below++)
        PK_LAUNCH(ctx, fill_level, &job, tree->batch.total, job.below ? 0.05 : 1);
    return top;
}
