/* Bringing host arrays to a GPU and back. Only offload/stage.c defines these. */
#ifndef PK_BLOCKS_STAGE_H
#define PK_BLOCKS_STAGE_H

#include "core/context.h"

/* Reserves device copies of the binding's offsets and, unless it is usable in place, its data. */
void pk_reserve_staging(pk_context *ctx, pk_binding *binding);

bool pk_stage_inputs(pk_context *ctx);
bool pk_unstage_outputs(pk_context *ctx);

#endif
