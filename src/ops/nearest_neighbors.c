/* k nearest neighbors. The queries are sorted along the tree's curve, so that a packet of them,
 * one in each lane, wants mostly the same points and can share one walk of the tree. The leaves
 * beside the queries on the curve come first, and give each a bound for the walk.
 *
 * Distances are handled as their bits, which order as they do, with NaN above infinity. */
#include "blocks/ranking.h"
#include "blocks/tree.h"
#include "operator.h"

#define BEYOND_INFINITY 0x7f800001

/* Points between two looks at whether the bounds can be tightened. */
#define STRETCH 16

typedef struct search {
    pk_tree tree;
    pk_packed queries;
    int32_t *keys; /* of the queries */
    pk_sorter sorter;
    int64_t k, length;
    int32_t limit; /* a neighbor's distance is below this */
    int32_t *indices;
    float *distances; /* or NULL */
    vpair *lists;     /* for each worker */
} search;

typedef struct packet {
    vxyz queries;
    vxyz low, high;     /* their bounding box, in every lane */
    pk_ranking ranking; /* of (distance, row) */
    int64_t last;       /* the rank of the last neighbor wanted */
    vi limit, bound, bound_row;
    vi first_seed, last_seed; /* the leaves that each lane has had scanned before the walk */
} packet;

PK_INLINE int64_t list_room(int64_t length) { return 2 * length + STRETCH + 8; }

PK_PHASE void place_queries(const search *job, pk_span span) {
    pk_place_on_curves(&job->tree, &job->queries, job->keys, span);
}

/* For each lane, the first of the cloud's keys that is not below the lane's, or the last. */
PK_INLINE vi find_on_curve(const int32_t *sorted_keys, int64_t count, vi key) {
    vi place = vi_splat(0);
    for (int64_t left = count; left > 1; left -= left / 2) {
        vi middle = place + (int32_t)(left / 2);
        place = vi_select(vi_lt(vi_gather(sorted_keys, middle - 1), key), middle, place);
    }
    return place;
}

PK_INLINE vi distance_bits(vf distance) { return vf_bits(distance) & INT32_MAX; }

/* Ranks the waiting points, until fewer than `at_least` are left. */
PK_INLINE void tighten(packet *p, int64_t at_least) {
    if (p->ranking.waiting < at_least)
        return;
    while (p->ranking.waiting >= at_least)
        p->ranking.waiting =
            pk_rank_waiting(p->ranking.best, p->ranking.length, p->ranking.waiting);
    p->bound = vpair_high(p->ranking.best[p->last]);
    p->bound_row = vpair_low(p->ranking.best[p->last]);
}

PK_INLINE void scan_leaf(packet *p, const pk_cloud_tree *tree, int64_t leaf) {
    for (int64_t begin = leaf * PK_LEAF; begin < (leaf + 1) * PK_LEAF; begin += STRETCH) {
        const vxyz queries = p->queries;
        const vf bound = vf_from_bits(vi_min(p->bound, vf_bits(vf_splat(INFINITY))));
        unsigned wanted = 0;
        vf distances[STRETCH];
        PK_UNROLL
        for (int i = 0; i < STRETCH; i++) {
            distances[i] = pk_squared_distance(vxyz_splat(tree->sorted, begin + i), queries);
            wanted |= (unsigned)vm_any(vf_le(distances[i], bound)) << i;
        }
        for (; wanted; wanted &= wanted - 1) {
            int i = __builtin_ctz(wanted);
            vi distance = vi_min(distance_bits(distances[i]), vi_splat(BEYOND_INFINITY));
            pk_offer(&p->ranking, vpair_join(distance, vi_splat(tree->rows[begin + i])));
        }
        tighten(p, p->ranking.length);
    }
}

/* Each lane's seeds hold enough points to bound it. The lanes ascend along the curve. */
PK_INLINE void scan_seeds(packet *p, const pk_cloud_tree *tree, vi places) {
    const int32_t last_place = (int32_t)(tree->count - 1), wanted = (int32_t)p->last;
    vi first = vi_max(vi_min(places - wanted / 2, vi_splat(last_place - wanted)), vi_splat(0));
    p->first_seed = first >> PK_LEAF_BITS;
    p->last_seed = vi_min(first + wanted, vi_splat(last_place)) >> PK_LEAF_BITS;
    int32_t firsts[PK_LANES], lasts[PK_LANES];
    vi_store(firsts, p->first_seed);
    vi_store(lasts, p->last_seed);
    for (int64_t lane = 0, leaf = 0; lane < PK_LANES; lane++)
        for (leaf = pk_max(leaf, firsts[lane]); leaf <= lasts[lane]; leaf++)
            scan_leaf(p, tree, leaf);
    tighten(p, 1);
}

PK_INLINE vf gap(vf low, vf high, const float *other_low, const float *other_high) {
    return vf_max(vf_max(vf_load(other_low) - high, low - vf_load(other_high)), vf_splat(0));
}

/* The children that the packet's box brings within its widest bound. */
PK_INLINE unsigned open_node(const packet *p, const pk_node *node) {
    const vi widest = vi_splat(vi_reduce_max(p->bound));
    unsigned near = 0;
    PK_UNROLL
    for (int i = 0; i < PK_FANOUT; i += PK_LANES) {
        vf distance =
            pk_squared_length(gap(p->low.x, p->high.x, node->low[0] + i, node->high[0] + i),
                              gap(p->low.y, p->high.y, node->low[1] + i, node->high[1] + i),
                              gap(p->low.z, p->high.z, node->low[2] + i, node->high[2] + i));
        vm filled = vi_lt(vi_load(node->lowest_row + i), vi_splat(PK_NO_ROW));
        near |= vm_bits(filled & vm_not(vi_lt(widest, vf_bits(distance)))) << i;
    }
    return near;
}

/* Comparing rows as well as distances keeps thousands of identical points from all being visited.
 */
PK_INLINE bool any_lane_wants(const packet *p, const pk_node *node, int child) {
    vxyz low = {vf_splat(node->low[0][child]), vf_splat(node->low[1][child]),
                vf_splat(node->low[2][child])};
    vxyz high = {vf_splat(node->high[0][child]), vf_splat(node->high[1][child]),
                 vf_splat(node->high[2][child])};
    vi distance = distance_bits(pk_distance_to_box(p->queries, low, high));
    return vm_any(
        vi_lt(distance, p->bound) |
        (vi_eq(distance, p->bound) & vi_lt(vi_splat(node->lowest_row[child]), p->bound_row)));
}

PK_INLINE bool is_seed(const packet *p, int64_t leaf) {
    vi leaves = vi_splat((int32_t)leaf);
    return vm_any(vm_not(vi_lt(leaves, p->first_seed) | vi_lt(p->last_seed, leaves)));
}

PK_INLINE void walk_tree(packet *p, const pk_cloud_tree *tree) {
    unsigned pending[PK_MAX_LEVELS];
    int level = tree->levels - 1;
    int64_t index = 0;
    pending[level] = open_node(p, tree->nodes + tree->level_start[level]);
    while (level < tree->levels) {
        if (!pending[level]) {
            level++;
            index /= PK_FANOUT;
            continue;
        }
        int child = __builtin_ctz(pending[level]);
        int64_t below = index * PK_FANOUT + child;
        pending[level] &= pending[level] - 1;
        if (!any_lane_wants(p, tree->nodes + tree->level_start[level] + index, child))
            continue;
        if (level > 0) {
            level--;
            index = below;
            pending[level] = open_node(p, tree->nodes + tree->level_start[level] + index);
        } else if (!is_seed(p, below)) {
            scan_leaf(p, tree, below);
        }
    }
    tighten(p, 1);
}

/* One axis of the packet's queries, and their extent on it. */
PK_INLINE vf load_axis(const float *plane, vi rows, vf *low, vf *high) {
    vf values = vf_from_bits(vi_gather(plane, rows));
    *low = vf_splat(vf_reduce_min(vf_min(values, vf_splat(INFINITY))));
    *high = vf_splat(vf_reduce_max(vf_max(values, vf_splat(-INFINITY))));
    return values;
}

/* Turns ranks by lanes into a row of slots for each query. */
PK_INLINE void write_neighbors(const search *job, const packet *p, int64_t first_item,
                               const int32_t *rows, int64_t count) {
    for (int64_t slot = 0; slot < job->k; slot += PK_LANES) {
        vi found[PK_LANES], distances[PK_LANES];
        PK_UNROLL
        for (int i = 0; i < PK_LANES; i++) {
            found[i] = vi_splat(-1);
            distances[i] = vf_bits(vf_splat(INFINITY));
            if (slot + i > p->last)
                continue;
            vpair entry = p->ranking.best[slot + i];
            vm real = vi_lt(vpair_high(entry), p->limit);
            found[i] = vi_select(real, vpair_low(entry), found[i]);
            distances[i] = vi_select(real, vpair_high(entry), distances[i]);
        }
        vi_transpose(found);
        vi_transpose(distances);
        for (int64_t lane = 0; lane < count; lane++) {
            int64_t at = (first_item + rows[lane]) * job->k + slot;
            vi_store_first(job->indices + at, found[lane], job->k - slot);
            if (job->distances)
                vi_store_first(job->distances + at, distances[lane], job->k - slot);
        }
    }
}

PK_PHASE void search_tree(const search *job, pk_span span) {
    const pk_planes queries = job->queries.planes;
    packet p;
    p.last = pk_min(job->k, job->length) - 1;
    PK_FOR_EACH_PIECE (piece, &job->queries.batch, span) {
        const pk_cloud_tree tree = pk_tree_of(&job->tree, piece.cloud);
        const int32_t *point_keys = job->tree.sorter.keys, *query_keys = job->sorter.keys;
        point_keys += pk_first_item(&job->tree.points.batch, piece.cloud);
        for (int64_t row = piece.begin; row < piece.end; row += PK_LANES) {
            const int32_t *order = job->sorter.order + piece.first + row;
            int64_t count = pk_min(piece.end - row, PK_LANES);
            vi lanes = vi_min(vi_iota(), vi_splat((int32_t)count - 1)),
               rows = vi_gather(order, lanes);
            p.queries.x = load_axis(queries.x + piece.first, rows, &p.low.x, &p.high.x);
            p.queries.y = load_axis(queries.y + piece.first, rows, &p.low.y, &p.high.y);
            p.queries.z = load_axis(queries.z + piece.first, rows, &p.low.z, &p.high.z);

            /* A query that is not finite is bounded from the start, by a distance of 0. */
            vm finite = vf_eq(p.queries.x, p.queries.x);
            p.bound = p.limit = vi_select(finite, vi_splat(job->limit), vi_splat(0));
            p.bound_row = vi_splat(0);
            p.ranking = pk_begin_ranking(job->lists + span.worker * list_room(job->length),
                                         job->length, vpair_join(p.bound, p.bound_row));
            if (tree.count > 0 && vm_any(finite)) {
                vi keys = vi_gather(query_keys + piece.first + row, lanes);
                scan_seeds(&p, &tree, find_on_curve(point_keys, tree.count, keys));
                walk_tree(&p, &tree);
            }
            write_neighbors(job, &p, piece.first, order, count);
        }
    }
}

PK_OPERATOR(pk_nearest_neighbors, (ctx, points, queries, k, options, indices, squared_distances),
            (pk_context * ctx, pk_view points, pk_view queries, int64_t k,
             const pk_nearest_neighbors_options *options, pk_view indices,
             pk_view squared_distances)) {
    const pk_nearest_neighbors_options chosen = PK_OPTIONS(options);
    if (!pk_check_points(ctx, "points", &points) || !pk_check_points(ctx, "queries", &queries) ||
        !pk_check_same_clouds(ctx, "queries", &queries, "points", &points) ||
        !pk_check_count(ctx, "k", k) ||
        !(chosen.radius == 0 || pk_check_positive(ctx, "radius", chosen.radius)) ||
        !pk_check_origin(ctx, chosen.origin) ||
        !pk_check_view(ctx, "indices", &indices, PK_OUTPUT | PK_INTEGERS, k) ||
        !pk_check_same_rows(ctx, "indices", &indices, "queries", &queries) ||
        !pk_check_view(ctx, "squared_distances", &squared_distances,
                       PK_OUTPUT | PK_FLOATS | PK_OPTIONAL, k) ||
        !pk_check_same_rows(ctx, "squared_distances", &squared_distances, "queries", &queries))
        return ctx->status;

    search job = {.k = k, .limit = BEYOND_INFINITY};
    if (chosen.radius > 0)
        job.limit = (int32_t)pk_float_bits(chosen.radius * chosen.radius);
    do {
        pk_packed packed = pk_reserve_packed(ctx, &points);
        job.queries = pk_reserve_packed(ctx, &queries);
        job.tree = pk_reserve_tree(ctx, &packed);
        job.indices = pk_bind_dense(ctx, &indices, PK_INT32, PK_WRITE).data;
        job.distances = pk_bind_dense(ctx, &squared_distances, PK_FLOAT32, PK_WRITE).data;
        job.keys = pk_reserve(ctx, job.queries.batch.total, sizeof *job.keys);
        job.sorter = pk_reserve_sorter(ctx, job.queries.batch, sizeof *job.keys);
        job.length = pk_ranking_length(pk_min(k, pk_most_rows(&packed.batch)));
        int64_t workers = pk_workers(ctx, job.queries.batch.total);
        job.lists = pk_reserve(ctx, pk_times(workers, list_room(job.length)), sizeof *job.lists);
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx))
        return ctx->status;

    pk_pack(ctx, &job.tree.points, &job.queries, chosen.origin);
    pk_build_tree(ctx, &job.tree, 13);
    PK_LAUNCH(ctx, place_queries, &job, job.queries.batch.total, 2);
    pk_sort(ctx, &job.sorter, job.keys);
    PK_LAUNCH(ctx, search_tree, &job, job.queries.batch.total, 50 + 10 * (double)k);
    return pk_finish(ctx);
}
