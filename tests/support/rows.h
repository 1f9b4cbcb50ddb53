/* Rows of values for the selection operators. */
#ifndef TESTS_ROWS_H
#define TESTS_ROWS_H

#include "table.h"

enum { ROW_PATTERNS = 10 };

static inline double patterned_value(rng *source, int64_t pattern, int64_t at) {
    static const double odd[] = {NAN, -NAN, INFINITY, -INFINITY, 0.0, -0.0, 1e-42, -1e300, 1e300};
    double any = random_between(source, -100, 100);
    const double by_pattern[ROW_PATTERNS] = {
        any,
        round(any / 40),                        /* many ties */
        (double)-at,                            /* descending */
        odd[random_below(source, LENGTH(odd))], /* nothing ordinary */
        1 + round(any) * 0x1p-40,               /* distinct only in float64 */
        (double)at,                             /* ascending */
        any < 97 ? NAN : any,                   /* fewer numbers than k */
        (double)(at % 16) - (double)at / 65536, /* in step with the lanes */
        any < -30  ? NAN
        : any < 99 ? INFINITY
                   : any - 99, /* a masked distance matrix */
        7,
    };
    return by_pattern[pattern % ROW_PATTERNS];
}

/* Each row follows the next pattern, from `first_pattern` on. */
static inline table patterned_rows(rng *source, batch shape, int64_t length, pk_type type,
                                   int64_t first_pattern) {
    table rows = new_table(shape, length, type);
    for (int64_t i = 0; i < element_count(&rows); i++)
        rows.values[i] =
            round_to(type, patterned_value(source, first_pattern + i / length, i % length));
    return rows;
}

#endif
