/* k nearest neighbours. The points beside a query on the tree's curve bound its k-th distance; one
 * walk of the tree collects all points within that bound, and a sorting network ranks them.
 * Distances are handled as their bits, which order as they do, with NaN above infinity. */
#include "blocks/network.h"
#include "blocks/tree.h"
#include "operator.h"

/* A node on the way down: its children's distances, and those still to visit. */
typedef struct step {
    int32_t distances[PK_FANOUT];
    unsigned pending;
} step;

#define PATH_STEPS (PK_MAX_LEVELS + 1) /* the spare keeps workers off each other's cache lines */

typedef struct search {
    pk_tree tree;
    pk_packed queries;
    int64_t k;
    int32_t bound; /* the largest distance that the radius allows */
    int32_t *indices;
    float *distances; /* or NULL */
    int32_t *lists;   /* two for each worker */
    int64_t list_capacity;
    step *paths; /* one for each worker: too large for a GPU's stack */
} search;

/* One query's search. */
typedef struct probe {
    vxyz query;
    int64_t k;
    int32_t bound, bound_row; /* no neighbour comes after this distance and row */
    int32_t *distances, *rows;
    int64_t count;
} probe;

/* How many points bound a query, and how many hits make it worth tightening the bound. */
PK_INLINE int64_t window_for(int64_t k) { return (k + pk_max(k, 8) + PK_LANES - 1) & -PK_LANES; }

PK_INLINE vi distance_bits(const probe *p, const pk_cloud_tree *tree, int64_t at) {
    return vf_bits(pk_squared_distance(vxyz_load(tree->sorted, at), p->query)) & INT32_MAX;
}

/* For each lane, the first of the cloud's keys that is not below the lane's. */
PK_INLINE vi find_on_curve(const int32_t *sorted_keys, int64_t count, vi key) {
    vi place = vi_splat(0);
    for (int64_t left = count; left > 1; left -= left / 2) {
        vi middle = place + (int32_t)(left / 2);
        place = vi_select(vi_lt(vi_gather(sorted_keys, middle - 1), key), middle, place);
    }
    return place;
}

PK_INLINE void bound_by_window(probe *p, const pk_cloud_tree *tree, int64_t place) {
    int64_t window = window_for(p->k);
    if (window > tree->count)
        return;
    int64_t begin = pk_max(0, pk_min(place - window / 2, tree->count - window));
    for (int64_t i = 0; i < window; i += PK_LANES)
        vi_store(p->distances + i, distance_bits(p, tree, begin + i));
    pk_sort_vectors(p->distances, NULL, window / PK_LANES);
    p->bound = (int32_t)pk_min(p->bound, p->distances[p->k - 1]);
}

/* Not inlined, because it is large and has two callers. */
static __attribute__((noinline)) void rank_hits(int32_t *distances, int32_t *rows, int64_t count) {
    if (rows) /* always; it tells the compiler that the list has tags */
        pk_sort_list(distances, rows, count);
}

PK_INLINE bool may_hold_neighbours(const probe *p, int32_t distance, int32_t lowest_row) {
    return distance < p->bound + (lowest_row <= p->bound_row);
}

PK_INLINE void scan_leaf(probe *p, const pk_cloud_tree *tree, int64_t leaf) {
    const vi above = vi_splat(p->bound + 1);
    PK_UNROLL
    for (int i = 0; i < PK_LEAF; i += PK_LANES) {
        vi distance = distance_bits(p, tree, leaf * PK_LEAF + i);
        unsigned bits = vm_bits(vi_lt(distance, above));
        vi_append(p->distances, p->count, distance, bits);
        p->count = vi_append(p->rows, p->count, vi_load(tree->rows + leaf * PK_LEAF + i), bits);
    }
    if (p->count > window_for(p->k)) {
        rank_hits(p->distances, p->rows, p->count);
        p->count = p->k;
        p->bound = p->distances[p->k - 1];
        p->bound_row = p->rows[p->k - 1];
    }
}

PK_INLINE void open_node(const probe *p, const pk_node *node, step *at) {
    unsigned pending = 0;
    PK_UNROLL
    for (int i = 0; i < PK_FANOUT; i += PK_LANES) {
        vi distance = vf_bits(pk_distance_to_children(node, i, p->query));
        vi_store(at->distances + i, distance);
        pending |= vm_bits(vi_lt(distance, vi_splat(p->bound + 1))) << i;
    }
    at->pending = pending;
}

/* Nearest first, so that a loose bound tightens before it can lead through much of the cloud. */
PK_INLINE int nearest_pending(const step *at) {
    int nearest = __builtin_ctz(at->pending);
    for (unsigned rest = at->pending & (at->pending - 1); rest; rest &= rest - 1) {
        int child = __builtin_ctz(rest);
        nearest = at->distances[child] < at->distances[nearest] ? child : nearest;
    }
    return nearest;
}

/* Comparing rows as well as distances keeps thousands of identical points from all being visited.
 */
PK_INLINE void walk_tree(probe *p, const pk_cloud_tree *tree, step *path) {
    int level = tree->levels - 1;
    int64_t index = 0;
    open_node(p, tree->nodes + tree->level_start[level], &path[level]);
    while (level < tree->levels) {
        step *at = &path[level];
        if (!at->pending) {
            level++;
            index /= PK_FANOUT;
            continue;
        }
        const pk_node *node = tree->nodes + tree->level_start[level] + index;
        int child = level ? nearest_pending(at) : __builtin_ctz(at->pending);
        at->pending &= ~(1U << child);
        if (!may_hold_neighbours(p, at->distances[child], node->lowest_row[child]))
            continue;
        if (level == 0) {
            scan_leaf(p, tree, index * PK_FANOUT + child);
            continue;
        }
        level--;
        index = index * PK_FANOUT + child;
        open_node(p, tree->nodes + tree->level_start[level] + index, &path[level]);
    }
}

PK_INLINE void write_neighbours(const probe *p, const search *job, int64_t item) {
    int64_t k = job->k, count = pk_min(p->count, k);
    for (int64_t slot = 0; slot < k; slot += PK_LANES) {
        int64_t from = pk_min(slot, count);
        vm filled = vi_lt(vi_iota(), vi_splat((int32_t)(count - slot)));
        vi_store_first(job->indices + item * k + slot,
                       vi_select(filled, vi_load(p->rows + from), vi_splat(-1)), k - slot);
        if (job->distances)
            vf_store_first(job->distances + item * k + slot,
                           vf_select(filled, vf_load(p->distances + from), vf_splat(INFINITY)),
                           k - slot);
    }
}

PK_PHASE void search_tree(const search *job, pk_span span) {
    const pk_planes queries = job->queries.planes;
    probe p = {.k = job->k, .distances = job->lists + 2 * span.worker * job->list_capacity};
    p.rows = p.distances + job->list_capacity;
    PK_FOR_EACH_PIECE (piece, &job->queries.batch, span) {
        const pk_cloud_tree tree = pk_tree_of(&job->tree, piece.cloud);
        const int32_t *keys = job->tree.sorter.keys;
        keys += pk_first_item(&job->tree.points.batch, piece.cloud);
        int32_t places[PK_LANES];
        for (int64_t row = piece.begin; row < piece.end; row++) {
            int64_t item = piece.first + row, lane = (row - piece.begin) & (PK_LANES - 1);
            if (lane == 0) {
                vi key = pk_curve_key(&job->tree.curves[piece.cloud], vxyz_load(queries, item));
                vi_store(places, find_on_curve(keys, tree.count, key));
            }
            p.query = vxyz_splat(queries, item);
            p.bound = job->bound;
            p.bound_row = PK_NO_ROW - 1;
            p.count = 0;
            if (tree.count > 0 && !isnan(queries.x[item])) {
                bound_by_window(&p, &tree, places[lane]);
                walk_tree(&p, &tree, job->paths + span.worker * PATH_STEPS);
                rank_hits(p.distances, p.rows, p.count);
            }
            write_neighbours(&p, job, item);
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

    search job = {.k = k, .bound = (int32_t)pk_float_bits(INFINITY)};
    if (chosen.radius > 0)
        job.bound = (int32_t)pk_float_bits(chosen.radius * chosen.radius) - 1;
    do {
        pk_packed packed = pk_reserve_packed(ctx, &points);
        job.queries = pk_reserve_packed(ctx, &queries);
        job.tree = pk_reserve_tree(ctx, &packed);
        job.indices = pk_bind_dense(ctx, &indices, PK_INT32, PK_WRITE).data;
        job.distances = pk_bind_dense(ctx, &squared_distances, PK_FLOAT32, PK_WRITE).data;
        int64_t most_hits = pk_min(window_for(k) + PK_LEAF, pk_most_rows(&packed.batch));
        job.list_capacity = (most_hits + 2 * (int64_t)PK_MAX_LANES) & -PK_MAX_LANES;
        int64_t workers = pk_workers(ctx, job.queries.batch.total);
        job.lists = pk_reserve(ctx, pk_times(2 * workers, job.list_capacity), sizeof *job.lists);
        job.paths = pk_reserve(ctx, workers, sizeof(step[PATH_STEPS]));
    } while (pk_reserve_again(ctx));
    if (!pk_start(ctx))
        return ctx->status;

    pk_pack(ctx, &job.tree.points, &job.queries, chosen.origin);
    pk_build_tree(ctx, &job.tree, 13);
    PK_LAUNCH(ctx, search_tree, &job, job.queries.batch.total, 100 + 10 * (double)k);
    return pk_finish(ctx);
}
