/* pointkern._core: turns Python arrays into views, and calls one operator on them without the GIL.
 * Shapes, types and options are the business of the Python package, which allocates the outputs. */
#ifndef PK_EXTENSION_H
#define PK_EXTENSION_H

#include <Python.h>

#include <pointkern/pointkern.h>

/* Query and group has the most of both. */
#define MAX_ARRAYS (3 + 3 * PK_MAX_GROUP_SCALES)
#define MAX_PARAMETERS (16 + 2 * PK_MAX_GROUP_SCALES)

/* Of scratch, and again of outputs. */
#define MAX_IDLE_BYTES ((size_t)256 << 20)

/* views.c. Functions that fail set a Python exception. */

/* The division of a ragged batch. `values` is NULL for a batch that is not ragged. */
typedef struct batch_offsets {
    int64_t *values;
    int64_t clouds;
} batch_offsets;

/* Copies an array or None, so that no other thread changes the offsets once they are checked.
 * The caller frees `values` with PyMem_Free(). */
bool read_offsets(PyObject *object, batch_offsets *offsets);

/* Describes a buffer or a DLPack capsule in place; None gives pk_none(). `axes` is one word of a
 * layout. The caller releases `buffer`, which starts as zeros, whether or not this succeeds. */
bool read_view(PyObject *object, const char *axes, const batch_offsets batches[2], bool is_output,
               Py_buffer *buffer, pk_view *view);

/* operators.c */

/* Arrays that a call leaves out are pk_none(), and parameters are 0. */
typedef struct operator_entry {
    const char *name;
    pk_status (*call)(pk_context *context, pk_view *arrays, const double *parameters);
} operator_entry;

const operator_entry *find_operator(const char *name);

/* contexts.c. These need the GIL. */

typedef struct lease {
    pk_context *context;
    int threads;
} lease;

/* The count for all later calls, or 0 for OpenMP's default at the time of each call. */
void choose_threads(int threads);

/* A context that no other call uses. On failure it is NULL, and pk_error(NULL) says why. */
lease borrow_context(void);
void return_context(lease borrowed);

/* Returns the bytes that they held. */
size_t release_idle_contexts(void);

/* outputs.c. These need the GIL too. */

/* A tuple of arrays from one of (shape, type) or None. `make_large` is to use an OutputMemory. */
PyObject *allocate_outputs(PyObject *outputs, PyObject *make_small, PyObject *make_large);

/* Adds the type OutputMemory. */
int add_output_memory(PyObject *module);
size_t release_idle_outputs(void);

#endif
