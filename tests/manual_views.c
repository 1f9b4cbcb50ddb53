/* The table of views in docs/conventions.md, compiled and run. */
#include <pointkern/pointkern.h>

int main(void) {
    const int64_t b = 2, n = 3, m = 2, k = 2, c = 4, total = 3, offsets[] = {0, 1, 3};
    const int64_t x_offset = 0, point_step = 22;
    const pk_type type = PK_FLOAT32;
    static char data[256];
    const void *scan = data, *f = data, *g = data;
    const pk_view views[] = {
#include "view_table.inc"
    };
    return views[0].rows != n;
}
