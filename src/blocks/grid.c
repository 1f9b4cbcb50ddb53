#include "blocks/grid.h"

#include "blocks/spread.h"

pk_grid pk_reserve_grid(pk_context *ctx, const pk_packed *points) {
    pk_grid grid = {.points = *points};
    grid.shapes = pk_reserve(ctx, points->batch.clouds, sizeof *grid.shapes);
    grid.numbers = pk_reserve(ctx, points->batch.total, sizeof *grid.numbers);
    grid.cells = pk_reserve_bins(ctx, points->batch, points->batch);
    grid.sorted = pk_reserve_planes(ctx, points->batch.total);
    return grid;
}

/* A float's bits are close to its logarithm: ONE_BIT more for each doubling. */
#define ONE_BIT ((int64_t)1 << 23)

/* The typical distance between two points along an axis, as float bits. */
PK_INLINE int64_t typical_distance(const float *values, int64_t rows) {
    return pk_float_bits(pk_estimate_spread(values, rows).core / 3) & INT32_MAX;
}

PK_INLINE void order_axes(pk_grid_shape *shape, int64_t spread[3], int a, int b) {
    if (spread[a] >= spread[b])
        return;
    int64_t lesser = spread[a];
    int32_t axis = shape->axis[a];
    spread[a] = spread[b], shape->axis[a] = shape->axis[b];
    spread[b] = lesser, shape->axis[b] = axis;
}

PK_PHASE void choose_shapes(const pk_grid *grid, pk_span span) {
    for (int64_t cloud = span.begin; cloud < span.end; cloud++) {
        pk_grid_shape *shape = &grid->shapes[cloud];
        int64_t first = pk_first_item(&grid->points.batch, cloud);
        int64_t rows = pk_cloud_rows(&grid->points.batch, cloud), spread[3];
        for (int i = 0; i < 3; i++) {
            shape->axis[i] = i;
            shape->mask[i] = 0;
            spread[i] = typical_distance(pk_plane(grid->points.planes, i) + first, rows);
        }
        order_axes(shape, spread, 0, 1);
        order_axes(shape, spread, 1, 2);
        order_axes(shape, spread, 0, 1);

        /* Cells far below the cloud's scale would run out of coordinates. */
        int64_t cell = pk_max(pk_float_bits(grid->cell_size), spread[0] - 16 * ONE_BIT);
        cell = pk_max(pk_float_bits(0x1p-100F), pk_min(cell, pk_float_bits(0x1p100F)));
        shape->scale = 1 / pk_float_from_bits((uint32_t)cell);

        /* Dividing an axis triples the runs of cells that a search visits, so a thin one stays
         * whole. Each doubling of the cells goes to the axis that wraps round the most, until
         * they reach far past the typical distance. */
        if (spread[2] < cell + 3 * ONE_BIT / 2 || spread[2] < spread[1] - 2 * ONE_BIT)
            spread[2] = 0;
        for (int64_t cells = 2; cells <= rows; cells *= 2) {
            int widest = spread[1] > spread[0];
            widest = spread[2] > spread[widest] ? 2 : widest;
            if (spread[widest] < cell - 5 * ONE_BIT)
                break;
            spread[widest] -= ONE_BIT;
            shape->mask[widest] = 2 * shape->mask[widest] + 1;
        }
        shape->shift[0] = 0;
        for (int i = 1; i < 3; i++)
            shape->shift[i] = shape->shift[i - 1] + pk_bit_width((uint64_t)shape->mask[i - 1]);
    }
}

PK_PHASE void number_cells(const pk_grid *grid, pk_span span) {
    const pk_planes planes = grid->points.planes;
    int32_t *numbers = grid->numbers;
    PK_FOR_EACH_PIECE (piece, &grid->points.batch, span) {
        const pk_grid_shape shape = grid->shapes[piece.cloud];
        int64_t end = piece.first + piece.end;
        for (int64_t item = piece.first + piece.begin; item < end; item += PK_LANES) {
            vi number = vi_splat(0);
            vf coordinate;
            PK_UNROLL
            for (int i = 0; i < 3; i++) {
                if (i > 0 && !shape.mask[i])
                    break;
                coordinate = vf_load(pk_plane(planes, shape.axis[i]) + item);
                number |= (pk_grid_coordinate(&shape, coordinate) & shape.mask[i])
                          << shape.shift[i];
            }
            number = vi_select(vf_eq(coordinate, coordinate), number, vi_splat(-1));
            vi_store_first(numbers + item, number, end - item);
        }
    }
}

PK_PHASE void gather_points(const pk_grid *grid, pk_span span) {
    const pk_planes from = grid->points.planes, to = grid->sorted;
    const int32_t *order = grid->cells.order;
    PK_FOR_EACH_PIECE (piece, &grid->points.batch, span) {
        for (int64_t item = piece.first + piece.begin; item < piece.first + piece.end; item++) {
            int64_t source = piece.first + order[item];
            to.x[item] = from.x[source];
            to.y[item] = from.y[source];
            to.z[item] = from.z[source];
        }
    }
}

void pk_build_grid(pk_context *ctx, pk_grid *grid, float cell_size) {
    const pk_batch *batch = &grid->points.batch;
    grid->cell_size = cell_size;
    PK_LAUNCH(ctx, choose_shapes, grid, batch->clouds, 1000);
    PK_LAUNCH(ctx, number_cells, grid, batch->total, 0.5);
    pk_fill_bins(ctx, &grid->cells, grid->numbers);
    PK_LAUNCH(ctx, gather_points, grid, batch->total, 1.5);
}
