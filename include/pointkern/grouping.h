/* Moving features between points. Inputs and outputs may each have any order of axes. */
#ifndef POINTKERN_GROUPING_H
#define POINTKERN_GROUPING_H

#include "context.h"
#include "view.h"

/* Copies the indexed rows; with k = 1 it is a gather. Index -1 reads zeros, and any other index
 * outside its cloud is an error.
 *
 *   features  (points, channels), of any type
 *   indices   (queries, k)
 *   grouped   (queries, k, channels), of the features' type */
PK_API pk_status pk_group(pk_context *context, pk_view features, pk_view indices, pk_view grouped);

#endif
