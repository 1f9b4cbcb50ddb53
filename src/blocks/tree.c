#include "blocks/tree.h"

#include "blocks/spread.h"

pk_tree pk_reserve_tree(pk_context *ctx, const pk_packed *points) {
    const pk_batch *batch = &points->batch;
    int64_t places = pk_first_place(batch->total, batch->clouds);
    pk_tree tree = {.points = *points};
    tree.curves = pk_reserve(ctx, batch->clouds, sizeof *tree.curves);
    tree.keys = pk_reserve(ctx, batch->total, sizeof *tree.keys);
    tree.sorter = pk_reserve_sorter(ctx, *batch, sizeof *tree.keys);
    tree.sorted = pk_reserve_planes(ctx, places);
    tree.rows = pk_reserve(ctx, places, sizeof *tree.rows);
    tree.nodes = pk_reserve(ctx, pk_first_node(batch->total, batch->clouds), sizeof *tree.nodes);
    return tree;
}

/* Three times the sample's width, to reach the thin outskirts of a LiDAR scan. */
PK_INLINE float estimate_extent(const float *values, int64_t rows, float *low) {
    const pk_spread spread = pk_estimate_spread(values, rows);
    float width = spread.high - spread.low < 0x1p100F ? spread.high - spread.low : 0x1p100F;
    *low = spread.low - width;
    return 3 * width;
}

PK_PHASE void choose_curves(const pk_tree *tree, pk_span span) {
    for (int64_t cloud = span.begin; cloud < span.end; cloud++) {
        pk_curve *curve = &tree->curves[cloud];
        int64_t first = pk_first_item(&tree->points.batch, cloud);
        int64_t rows = pk_cloud_rows(&tree->points.batch, cloud);
        float cell[3];
        for (int axis = 0; axis < 3; axis++) {
            const float *values = pk_plane(tree->points.planes, axis) + first;
            cell[axis] = estimate_extent(values, rows, &curve->low[axis]);
            curve->bits[axis] = 0;
        }
        /* Each bit halves the cells' longest side. */
        for (int bit = 0; bit < pk_min(pk_bit_width((uint64_t)rows) + tree->extra_bits, 30);
             bit++) {
            int axis = cell[1] > cell[0];
            axis = cell[2] > cell[axis] ? 2 : axis;
            if (curve->bits[axis] == sizeof curve->shift[0])
                break;
            cell[axis] *= 0.5F;
            curve->bits[axis]++;
        }
        float side = cell[0] > cell[1] ? cell[0] : cell[1]; /* the longest, to cover every extent */
        side = cell[2] > side ? cell[2] : side;
        curve->scale = side > 0x1p-120F ? 1 / side : 0;
        for (int i = 0, position = 0; i < (int)sizeof curve->shift[0]; i++)
            for (int axis = 2; axis >= 0; axis--)
                if (i < curve->bits[axis])
                    curve->shift[axis][i] = (uint8_t)(position++ - i);
    }
}

PK_PHASE void compute_keys(const pk_tree *tree, pk_span span) {
    pk_place_on_curves(tree, &tree->points, tree->keys, span);
}

PK_INLINE float least_of(const float *values, int count) {
    vf least = vf_splat(INFINITY);
    for (int i = 0; i < count; i += PK_LANES)
        least = vf_min(vf_load(values + i), least);
    return vf_reduce_min(least);
}

PK_INLINE float most_of(const float *values, int count) {
    vf most = vf_splat(-INFINITY);
    for (int i = 0; i < count; i += PK_LANES)
        most = vf_max(vf_load(values + i), most);
    return vf_reduce_max(most);
}

PK_INLINE int32_t lowest_row(const int32_t *rows, int count) {
    vi least = vi_splat(PK_NO_ROW);
    for (int i = 0; i < count; i += PK_LANES)
        least = vi_min(vi_load(rows + i), least);
    return vi_reduce_min(least);
}

PK_INLINE void bound_leaf(const pk_tree *tree, const pk_cloud_tree *one, int64_t first_item,
                          int64_t leaf, pk_node *node, int child) {
    int64_t begin = leaf * PK_LEAF;
    for (int64_t at = begin; at < begin + PK_LEAF; at += PK_LANES) {
        vi rows = vi_splat(0);
        vm real = vi_lt(vi_iota(), vi_splat((int32_t)(one->count - at)));
        if (at < one->count)
            rows = vi_load_first(tree->sorter.order + first_item + at, one->count - at);
        PK_UNROLL
        for (int axis = 0; axis < 3; axis++) {
            vf value =
                vf_from_bits(vi_gather(pk_plane(tree->points.planes, axis) + first_item, rows));
            real &= vf_eq(value, value);
            vf_store(pk_plane(one->sorted, axis) + at, vf_select(real, value, vf_splat(NAN)));
        }
        vi_store(one->rows + at, vi_select(real, rows, vi_splat(PK_NO_ROW)));
    }
    for (int axis = 0; axis < 3; axis++) {
        node->low[axis][child] = least_of(pk_plane(one->sorted, axis) + begin, PK_LEAF);
        node->high[axis][child] = most_of(pk_plane(one->sorted, axis) + begin, PK_LEAF);
    }
    node->lowest_row[child] = lowest_row(one->rows + begin, PK_LEAF);
}

PK_INLINE void bound_node(const pk_node *below, pk_node *node, int child) {
    for (int axis = 0; axis < 3; axis++) {
        node->low[axis][child] = below ? least_of(below->low[axis], PK_FANOUT) : INFINITY;
        node->high[axis][child] = below ? most_of(below->high[axis], PK_FANOUT) : -INFINITY;
    }
    node->lowest_row[child] = below ? lowest_row(below->lowest_row, PK_FANOUT) : PK_NO_ROW;
}

/* Each child is bounded by the span that holds its first place. */
PK_PHASE void bound_level(const pk_tree *tree, pk_span span) {
    const int level = tree->level, bits = pk_child_bits(level);
    PK_FOR_EACH_PIECE (piece, &tree->points.batch, span) {
        int64_t index = (piece.begin + ((int64_t)1 << bits) - 1) >> bits;
        if (index << bits >= piece.end)
            continue;
        const pk_cloud_tree one = pk_tree_of(tree, piece.cloud);
        for (; level < one.levels && index << bits < piece.end; index++) {
            pk_node *node = one.nodes + one.level_start[level] + index / PK_FANOUT;
            int child = (int)(index % PK_FANOUT);
            if (level == 0)
                bound_leaf(tree, &one, piece.first, index, node, child);
            else
                bound_node(one.nodes + one.level_start[level - 1] + index, node, child);
            while ((index + 1) << bits >= one.count && ++child < PK_FANOUT)
                bound_node(NULL, node, child);
        }
    }
}

void pk_build_tree(pk_context *ctx, pk_tree *tree, int extra_bits) {
    const pk_batch *batch = &tree->points.batch;
    tree->extra_bits = extra_bits;
    PK_LAUNCH(ctx, choose_curves, tree, batch->clouds, 1000);
    PK_LAUNCH(ctx, compute_keys, tree, batch->total, 2);
    pk_sort(ctx, &tree->sorter, tree->keys);
    tree->level = 0;
    do
        PK_LAUNCH(ctx, bound_level, tree, batch->total, tree->level ? 0.02 : 3);
    while ((int64_t)1 << pk_child_bits(++tree->level) < pk_most_rows(batch));
}
