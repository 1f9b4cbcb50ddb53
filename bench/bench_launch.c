#include "bench.h"

/* The least a call can cost: its checks, and one launch over one item. */
static void empty_launch(bench *b, const void *unused) {
    (void)unused;
    const pk_voxel_grid grid = {.size = {1, 1, 1}, .max = {1, 1, 1}};
    pk_view key = bench_input(b, pk_array(NULL, PK_INT32, 1, 1));
    pk_view cell = bench_output(b, pk_array(NULL, PK_INT32, 1, 3));
    TIME(b, pk_voxel_cells(b->ctx, key, &grid, cell));
}

BENCHMARKS(launch) { add_operator("empty_launch", "one_item", empty_launch, NULL); }
