/* One adapter for each operator, from arrays and numbers in the order that the Python package
 * passes them. The library does all the checking. */
#include "extension.h"

#include <string.h>

#define UNUSED __attribute__((unused))

/* A value that is out of range becomes one that every operator refuses. */
static int32_t integer(double value) {
    return value >= 0 && value <= INT32_MAX ? (int32_t)value : -1;
}

/* From whether it is given, and then x, y, z. */
static const double *origin(const double *parameters) {
    return parameters[0] ? parameters + 1 : NULL;
}

static pk_view boxes(pk_view view, double z_origin) {
    view.z_origin = integer(z_origin);
    return view;
}

/* From whether the order is z, y, x, and then the size, the minimum and the maximum. */
static pk_voxel_grid grid(const double *p) {
    return (pk_voxel_grid){.order = p[0] ? PK_ORDER_ZYX : PK_ORDER_XYZ,
                           .size = {p[1], p[2], p[3]},
                           .min = {p[4], p[5], p[6]},
                           .max = {p[7], p[8], p[9]}};
}

/* Lists of varying length reach Python as one ragged batch. They are allocated flat, divided among
 * the clouds for the call, and closed up after it. The call writes their lengths into the int64
 * array that then holds their offsets. */

static pk_view lengths_in(pk_view offsets) {
    if (offsets.type != PK_INT64 || !offsets.data || offsets.rows < 1)
        return pk_none();
    return pk_array((int64_t *)offsets.data + 1, PK_INT64, offsets.rows - 1, 1);
}

/* Without offsets, into equal parts. */
static void divide_lists(pk_view *lists, int count, int64_t clouds, const int64_t *offsets) {
    for (pk_view *list = lists; list < lists + count; list++) {
        list->clouds = clouds;
        list->offsets = offsets;
        list->rows /= offsets || !clouds ? 1 : clouds;
        list->cloud_stride = list->rows * list->row_stride;
    }
}

static pk_status close_up_lists(pk_status status, pk_view *lists, int count, pk_view offsets) {
    if (status != PK_OK || !lengths_in(offsets).data)
        return status;
    int64_t *ends = offsets.data;
    ends[0] = 0;
    for (int64_t cloud = 0; cloud < offsets.rows - 1; cloud++) {
        const int64_t length = ends[cloud + 1];
        for (const pk_view *list = lists; list < lists + count; list++) {
            const int64_t first = list->offsets ? list->offsets[cloud] : cloud * list->rows;
            const int64_t size = list->samples * list->channels * pk_type_size(list->type);
            char *data = list->data;
            if (data && first != ends[cloud])
                memmove(data + ends[cloud] * size, data + first * size, (size_t)(length * size));
        }
        ends[cloud + 1] += ends[cloud];
    }
    return PK_OK;
}

static pk_status ball_query(pk_context *ctx, pk_view *a, const double *p) {
    const pk_ball_query_options options = {
        .min_radius = p[1], .dilated = p[2], .pad_with_none = p[3], .origin = origin(p + 4)};
    return pk_ball_query(ctx, a[0], a[1], p[0], a[2].channels, &options, a[2], a[3]);
}

static pk_status nearest_neighbors(pk_context *ctx, pk_view *a, const double *p) {
    const pk_nearest_neighbors_options options = {.radius = p[0], .origin = origin(p + 1)};
    return pk_nearest_neighbors(ctx, a[0], a[1], a[2].channels, &options, a[2], a[3]);
}

/* Each scale has three outputs, and two parameters after the eight that all scales share. */
static pk_status query_and_group(pk_context *ctx, pk_view *a, const double *p) {
    const pk_query_and_group_options options = {.origin = origin(p + 4)};
    pk_group_scale scales[PK_MAX_GROUP_SCALES];
    int64_t count = 0;
    for (; count < PK_MAX_GROUP_SCALES && a[3 + 3 * count].type; count++) {
        const pk_view *outputs = a + 3 + 3 * count;
        scales[count] = (pk_group_scale){.radius = p[8 + 2 * count],
                                         .min_radius = p[9 + 2 * count],
                                         .k = outputs[0].samples,
                                         .divide_by_radius = p[0],
                                         .features_only = p[1],
                                         .dilated = p[2],
                                         .pad_with_none = p[3],
                                         .grouped = outputs[0],
                                         .indices = outputs[1],
                                         .counts = outputs[2]};
    }
    return pk_query_and_group(ctx, a[0], a[1], a[2], &options, scales, count);
}

static pk_status farthest_point_sample(pk_context *ctx, pk_view *a, const double *p) {
    const pk_sample_options options = {.starts = a[1], .origin = origin(p)};
    return pk_farthest_point_sample(ctx, a[0], &options, a[2]);
}

static pk_status farthest_feature_sample(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_farthest_feature_sample(ctx, a[0], &(pk_sample_options){.starts = a[1]}, a[2]);
}

static pk_status farthest_matrix_sample(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_farthest_matrix_sample(ctx, a[0], &(pk_sample_options){.starts = a[1]}, a[2]);
}

static pk_status top_k(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_top_k(ctx, a[0], a[1].channels, a[1], a[2]);
}

static pk_status selection_sort(pk_context *ctx, pk_view *a, const double *p) {
    return pk_selection_sort(ctx, a[0], integer(p[0]), a[1], a[2]);
}

static pk_status group(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_group(ctx, a[0], a[1], a[2]);
}

static pk_status group_gradient(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_group_gradient(ctx, a[0], a[1], a[2]);
}

static pk_status interpolate(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_interpolate(ctx, a[0], a[1], a[2], a[3]);
}

static pk_status interpolate_gradient(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    return pk_interpolate_gradient(ctx, a[0], a[1], a[2], a[3]);
}

static pk_status scatter(pk_context *ctx, pk_view *a, const double *p) {
    return pk_scatter(ctx, a[0], a[1], integer(p[0]), a[2], a[3]);
}

static pk_status scatter_gradient(pk_context *ctx, pk_view *a, const double *p) {
    return pk_scatter_gradient(ctx, a[0], a[1], a[2], integer(p[0]), a[3]);
}

/* Writes the cells along x, y and z, and then the size of a key. */
static pk_status voxel_grid_shape(pk_context *ctx, pk_view *a, const double *p) {
    const pk_voxel_grid chosen = grid(p);
    int64_t shape[4] = {0};
    pk_type key_type = PK_NO_TYPE;
    pk_status status = pk_voxel_grid_shape(ctx, &chosen, shape, &key_type);
    shape[3] = pk_type_size(key_type);
    if (a[0].data && a[0].type == PK_INT64 && a[0].clouds == 1 && a[0].rows == 4)
        memcpy(a[0].data, shape, sizeof shape);
    return status;
}

static pk_status voxel_keys(pk_context *ctx, pk_view *a, const double *p) {
    const pk_voxel_grid chosen = grid(p);
    return pk_voxel_keys(ctx, a[0], &chosen, a[1]);
}

static pk_status voxel_cells(pk_context *ctx, pk_view *a, const double *p) {
    const pk_voxel_grid chosen = grid(p);
    return pk_voxel_cells(ctx, a[0], &chosen, a[1]);
}

static pk_status unique_voxels(pk_context *ctx, pk_view *a, const double *p UNUSED) {
    divide_lists(a + 1, 3, a[0].clouds, a[0].offsets);
    const pk_unique_voxels_outputs outputs = {.voxel_keys = a[1],
                                              .starts = a[2],
                                              .first_points = a[3],
                                              .order = a[4],
                                              .voxel_numbers = a[5],
                                              .voxel_counts = lengths_in(a[6])};
    return close_up_lists(pk_unique_voxels(ctx, a[0], &outputs), a + 1, 3, a[6]);
}

static pk_status voxelize(pk_context *ctx, pk_view *a, const double *p) {
    const pk_voxel_grid chosen = grid(p + 2);
    divide_lists(a + 1, 4, a[0].clouds, NULL);
    const pk_voxelize_outputs outputs = {.voxels = a[1],
                                         .means = a[2],
                                         .cells = a[3],
                                         .point_counts = a[4],
                                         .dropped = a[5],
                                         .voxel_counts = lengths_in(a[6])};
    pk_status status = pk_voxelize(ctx, a[0], &chosen, integer(p[0]), integer(p[1]), &outputs);
    return close_up_lists(status, a + 1, 4, a[6]);
}

/* The overlaps' parameters are the two z origins, the measure and whether it is by volume. */
static pk_overlap_options overlap_options(const double *p) {
    return (pk_overlap_options){.measure = integer(p[2]), .by_volume = p[3]};
}

static pk_status box_overlap(pk_context *ctx, pk_view *a, const double *p) {
    const pk_overlap_options options = overlap_options(p);
    return pk_box_overlap(ctx, boxes(a[0], p[0]), boxes(a[1], p[1]), &options, a[2]);
}

static pk_status box_overlap_pairs(pk_context *ctx, pk_view *a, const double *p) {
    const pk_overlap_options options = overlap_options(p);
    return pk_box_overlap_pairs(ctx, boxes(a[0], p[0]), boxes(a[1], p[1]), &options, a[2]);
}

static pk_status box_overlap_pairs_gradient(pk_context *ctx, pk_view *a, const double *p) {
    const pk_overlap_options options = overlap_options(p);
    return pk_box_overlap_pairs_gradient(ctx, boxes(a[0], p[0]), boxes(a[1], p[1]), a[2], &options,
                                         a[3], a[4]);
}

static pk_status nms(pk_context *ctx, pk_view *a, const double *p) {
    const pk_nms_options options = {
        .measure = integer(p[2]), .max_candidates = integer(p[3]), .max_kept = integer(p[4])};
    divide_lists(a + 3, 1, a[0].clouds, a[0].offsets);
    pk_status status =
        pk_nms(ctx, boxes(a[0], p[0]), a[1], a[2], p[1], &options, a[3], lengths_in(a[4]));
    return close_up_lists(status, a + 3, 1, a[4]);
}

static pk_status points_in_boxes(pk_context *ctx, pk_view *a, const double *p) {
    return pk_points_in_boxes(ctx, a[0], boxes(a[1], p[0]), a[2], a[3], a[4]);
}

static pk_status roi_point_pool(pk_context *ctx, pk_view *a, const double *p) {
    const pk_roi_point_pool_options options = {.enlarge = {p[1], p[2], p[3]}};
    return pk_roi_point_pool(ctx, a[0], a[1], boxes(a[2], p[0]), a[3].samples, &options, a[3], a[4],
                             a[5]);
}

/* The parameters are the z origin, the cells along x, y and z, the reduction and a cell's cap. */
static pk_status roi_aware_pool(pk_context *ctx, pk_view *a, const double *p) {
    const int64_t cells[] = {integer(p[1]), integer(p[2]), integer(p[3])};
    const pk_roi_aware_pool_options options = {.points_per_cell = integer(p[5])};
    return pk_roi_aware_pool(ctx, a[0], a[1], boxes(a[2], p[0]), cells, integer(p[4]), &options,
                             a[3], a[4]);
}

static pk_status roi_aware_pool_gradient(pk_context *ctx, pk_view *a, const double *p) {
    const int64_t cells[] = {integer(p[1]), integer(p[2]), integer(p[3])};
    const pk_roi_aware_pool_options options = {.points_per_cell = integer(p[5])};
    return pk_roi_aware_pool_gradient(ctx, a[0], a[1], boxes(a[2], p[0]), a[3], cells,
                                      integer(p[4]), &options, a[4]);
}

#define ENTRY(name)                                                                                \
    { #name, name }

static const operator_entry operators[] = {
    ENTRY(ball_query),
    ENTRY(box_overlap_pairs_gradient),
    ENTRY(box_overlap),
    ENTRY(box_overlap_pairs),
    ENTRY(farthest_feature_sample),
    ENTRY(farthest_matrix_sample),
    ENTRY(farthest_point_sample),
    ENTRY(group),
    ENTRY(group_gradient),
    ENTRY(interpolate),
    ENTRY(interpolate_gradient),
    ENTRY(nearest_neighbors),
    ENTRY(nms),
    ENTRY(points_in_boxes),
    ENTRY(query_and_group),
    ENTRY(roi_aware_pool),
    ENTRY(roi_aware_pool_gradient),
    ENTRY(roi_point_pool),
    ENTRY(scatter),
    ENTRY(scatter_gradient),
    ENTRY(selection_sort),
    ENTRY(top_k),
    ENTRY(unique_voxels),
    ENTRY(voxel_cells),
    ENTRY(voxel_grid_shape),
    ENTRY(voxel_keys),
    ENTRY(voxelize),
};

const operator_entry *find_operator(const char *name) {
    for (size_t i = 0; i < sizeof operators / sizeof *operators; i++)
        if (*name == *operators[i].name && !strcmp(name, operators[i].name))
            return &operators[i];
    return NULL;
}
