/* The frame from above, with x to the right and y up. */
#ifndef DEMO_PICTURE_H
#define DEMO_PICTURE_H

#include "pipeline.h"

#define PICTURE_LEGEND "points gray, samples orange, labels blue, kept boxes green"

/* Ends the program with a message if the PNG cannot be written. */
void draw_picture(const char *path, const frame *input, const detection *result);

#endif
