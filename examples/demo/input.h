/* Reading a frame. Each function ends the program with a message if the file is not usable. */
#ifndef DEMO_INPUT_H
#define DEMO_INPUT_H

#include "scene.h"

/* Headerless little-endian float32 rows. */
void read_points(const char *path, int64_t columns, frame *into);

/* Text lines of `x y z dx dy dz yaw`, with z at the center; anything after those is ignored. */
void read_boxes(const char *path, frame *into);

#endif
