/* Takes one LiDAR frame through a detector's geometry; pipeline.c has the calls of the library. */
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "input.h"
#include "picture.h"
#include "pipeline.h"

static const char usage[] =
    "usage: demo [FILE --columns N [--boxes FILE]] [OPTION...]\n"
    "\n"
    "FILE holds raw float32 rows that begin with x y z. Without it, a street is simulated.\n"
    "\n"
    "  --columns N      values in each row: 4 for KITTI, 5 for nuScenes\n"
    "  --boxes FILE     labels, as lines of x y z dx dy dz yaw, with z at the center\n"
    "  --picture FILE   where to draw the frame (default demo.png)\n"
    "  --backend NAME   portable, avx2, avx512 or neon (default: the fastest)\n"
    "  --threads N      (default: OpenMP's)\n"
    "  --device N       run on this GPU\n";

typedef struct arguments {
    const char *points, *boxes, *picture;
    int columns;
    pk_context_options context;
} arguments;

static int whole_number(const char *option, int least, int most) {
    char *end = NULL;
    long value = strtol(optarg, &end, 10);
    if (end == optarg || *end || value < least || value > most)
        errx(2, "%s needs a whole number from %d to %d, not \"%s\"", option, least, most, optarg);
    return (int)value;
}

static pk_backend backend_named(const char *name) {
    for (pk_backend backend = PK_BACKEND_AUTO; pk_backend_name(backend); backend++)
        if (!strcmp(name, pk_backend_name(backend)))
            return backend;
    errx(2, "there is no backend \"%s\"", name);
}

static arguments parse_arguments(int argc, char **argv) {
    static const struct option options[] = {
        {"columns", required_argument, NULL, 'c'}, {"boxes", required_argument, NULL, 'b'},
        {"picture", required_argument, NULL, 'p'}, {"backend", required_argument, NULL, 'k'},
        {"threads", required_argument, NULL, 't'}, {"device", required_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'},          {0}};
    arguments chosen = {.picture = "demo.png"};
    for (int option = 0; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 'c':
            chosen.columns = whole_number("--columns", 3, 256);
            break;
        case 'b':
            chosen.boxes = optarg;
            break;
        case 'p':
            chosen.picture = optarg;
            break;
        case 'k':
            chosen.context.backend = backend_named(optarg);
            break;
        case 't':
            chosen.context.threads = whole_number("--threads", 1, 1024);
            break;
        case 'd':
            chosen.context.backend = PK_BACKEND_GPU;
            chosen.context.device = whole_number("--device", 0, 1024);
            break;
        default:
            fputs(usage, option == 'h' ? stdout : stderr);
            exit(option == 'h' ? 0 : 2);
        }
    }
    chosen.points = argv[optind];
    if (argc - optind > 1)
        errx(2, "give one FILE of points; labels go after --boxes");
    if (chosen.points && !chosen.columns)
        errx(2, "give --columns: a file's size cannot tell (KITTI has 4, nuScenes 5)");
    if (!chosen.points && (chosen.columns || chosen.boxes))
        errx(2, "--columns and --boxes need a FILE of points");
    return chosen;
}

static void begin_line(const detection *d, stage which, const char *name) {
    printf("%-16s %8.3f ms  ", name, d->milliseconds[which]);
}

static void report_points(const frame *input, const detection *d) {
    int64_t on_grid = 0, neighbors = 0;
    for (int64_t i = 0; i < input->point_count; i++)
        on_grid += d->keys[i] >= 0;
    for (int64_t i = 0; i < d->sample_count; i++)
        neighbors += d->neighbor_counts[i];

    begin_line(d, VOXEL_KEYS, "voxel keys");
    printf("%" PRId64 " points on the grid of 0.1 x 0.1 x 0.2 m\n", on_grid);
    begin_line(d, UNIQUE_VOXELS, "unique voxels");
    printf("%d voxels\n", d->voxel_count);
    begin_line(d, SAMPLING, "sampling");
    printf("%" PRId64 " farthest points\n", d->sample_count);
    begin_line(d, BALL_QUERY, "ball query");
    printf("%" PRId64 " neighbors within %g m, at most %d each\n", neighbors, BALL_RADIUS,
           NEIGHBORS);
    begin_line(d, GROUPING, "grouping");
    printf("%" PRId64 " x %d x %" PRId64 " values\n", d->sample_count, NEIGHBORS, input->columns);
}

static void report_boxes(const frame *input, const detection *d) {
    int64_t inside = 0, empty = 0;
    double total_iou = 0;
    for (int64_t label = 0; label < input->box_count; label++) {
        float best = 0;
        for (int64_t i = 0; i < d->kept_count; i++)
            best = fmaxf(best, d->ious[label * d->kept_count + i]);
        total_iou += best;
        inside += d->points_per_label[label];
    }
    for (int64_t i = 0; i < d->kept_count; i++)
        empty += d->empty[i];

    begin_line(d, POINTS_IN_LABELS, "points in boxes");
    printf("%" PRId64 " points in %" PRId64 " labels\n", inside, input->box_count);
    begin_line(d, NMS, "NMS");
    printf("%d of %" PRId64 " proposals kept at IoU %g\n", d->kept_count, d->proposal_count,
           NMS_THRESHOLD);
    begin_line(d, IOU, "IoU");
    printf("%.2f by volume, on average, for a label's best kept box\n",
           total_iou / (double)input->box_count);
    begin_line(d, ROI_POOLING, "RoI pooling");
    printf("%d x %d x %" PRId64 " values; %" PRId64 " boxes are empty\n", d->kept_count, ROI_POINTS,
           input->columns, empty);
    printf("\nThere is no network here: the proposals are jittered copies of the labels.\n");
    printf("points per box:");
    for (int64_t label = 0; label < input->box_count; label++)
        printf(" %d", d->points_per_label[label]);
    printf("\n");
}

int main(int argc, char **argv) {
    const arguments chosen = parse_arguments(argc, argv);
    static frame input;
    static detection result;
    if (chosen.points)
        read_points(chosen.points, chosen.columns, &input);
    if (chosen.boxes)
        read_boxes(chosen.boxes, &input);
    if ((!chosen.points && !simulate_street(1, &input)) || !prepare_detection(&input, &result))
        errx(1, "out of memory");

    pk_context *ctx = NULL;
    if (pk_create(&chosen.context, &ctx) != PK_OK)
        errx(1, "%s", pk_error(NULL));
    printf("pointkern %s, backend %s, threads %d\n", pk_version(),
           pk_backend_name(pk_context_backend(ctx)), pk_context_threads(ctx));
    printf("%s: %" PRId64 " points\n", chosen.points ? chosen.points : "simulated street",
           input.point_count);
    printf("Times are of a second pass%s; the first allocates memory and starts threads.\n\n",
           chosen.context.backend == PK_BACKEND_GPU ? ", with transfers" : "");
    for (int pass = 0; pass < 2; pass++)
        if (run_pipeline(ctx, &input, &result) != PK_OK)
            errx(1, "%s", pk_error(ctx));
    pk_destroy(ctx);

    report_points(&input, &result);
    if (input.box_count > 0)
        report_boxes(&input, &result);
    else
        printf("\nNo labels (--boxes), so no proposals: NMS, IoU and RoI pooling were left out.\n");
    draw_picture(chosen.picture, &input, &result);
    printf("picture: %s (" PICTURE_LEGEND ")\n", chosen.picture);
    free(result.memory);
    free_frame(&input);
    return 0;
}
