/* The float32 sums and maxima of blocks/collect.h for wide rows that outgrow the cache, which
 * lists would fetch in random order, and its sums of so few slots that most lists would be empty.
 * One thread reads a cloud's slots in order, and updates the output in place. Only src/cpu/inflow.c
 * defines these. */
#ifndef PK_BLOCKS_INFLOW_H
#define PK_BLOCKS_INFLOW_H

#include "blocks/segments.h"

#define pk_suits_inflow PK_VARIANT(pk_suits_inflow)
#define pk_run_inflow PK_VARIANT(pk_run_inflow)

/* Both use only the views, the fold and the winners of `reduction`. */
bool pk_suits_inflow(const pk_context *ctx, const pk_segments *reduction);
void pk_run_inflow(pk_context *ctx, const pk_segments *reduction, const int32_t *indices);

#endif
