/* From a buffer or a DLPack capsule to a view.
 *
 * A word of a layout names an array's axes in order: C is the channel, K the sample, and the rows
 * are N or M, which the call's first or second offsets divide, or R, which none do. An array with
 * one more axis in front is a fixed batch. In an output, which is dense, several K count as one. */
#include "extension.h"

#include <string.h>

#define MAX_RANK 6

/* An array of either protocol. Strides are in bytes. */
typedef struct array {
    char *data;
    pk_type type;
    int rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
} array;

/* DLPack's DLTensor, with which a capsule named "dltensor" begins. */
typedef struct dlpack_tensor {
    char *data;
    int32_t device_type, device_id, rank;
    uint8_t type_code, type_bits;
    uint16_t lanes;
    const int64_t *shape, *strides; /* in elements; NULL strides mean dense */
    uint64_t byte_offset;
} dlpack_tensor;

enum { DLPACK_CPU = 1, DLPACK_PINNED_CPU = 3 };

static bool refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return false;
}

/* `kind` is a letter of the struct module. Booleans count as bytes. */
static pk_type type_of(char kind, int64_t size) {
    if (kind == 'e' || kind == 'f' || kind == 'd')
        return size == 2   ? PK_FLOAT16
               : size == 4 ? PK_FLOAT32
               : size == 8 ? PK_FLOAT64
                           : PK_NO_TYPE;
    if (kind == 'i' || kind == 'l' || kind == 'q')
        return size == 4 ? PK_INT32 : size == 8 ? PK_INT64 : PK_NO_TYPE;
    return (kind == 'B' || kind == '?') && size == 1 ? PK_UINT8 : PK_NO_TYPE;
}

static pk_type dlpack_type(const dlpack_tensor *tensor) {
    static const char kinds[] = "iBf   ?"; /* by type code */
    enum { BFLOAT = 4, BOOL = 6 };
    if (tensor->lanes != 1 || tensor->type_code > BOOL)
        return PK_NO_TYPE;
    if (tensor->type_code == BFLOAT)
        return tensor->type_bits == 16 ? PK_BFLOAT16 : PK_NO_TYPE;
    return type_of(kinds[tensor->type_code], tensor->type_bits / 8);
}

/* The capsule is only borrowed: it keeps its name, and so goes on owning the tensor. */
static bool read_capsule(PyObject *capsule, array *to) {
    const dlpack_tensor *tensor = PyCapsule_GetPointer(capsule, "dltensor");
    if (!tensor)
        return false;
    if (tensor->device_type != DLPACK_CPU && tensor->device_type != DLPACK_PINNED_CPU)
        return refuse("an array is not on the CPU");
    if (tensor->rank > MAX_RANK)
        return refuse("an array has too many axes");
    *to = (array){.data = tensor->data ? tensor->data + tensor->byte_offset : NULL,
                  .type = dlpack_type(tensor),
                  .rank = tensor->rank};
    uint64_t dense = 1;
    for (int i = to->rank - 1; i >= 0; dense *= (uint64_t)tensor->shape[i--]) {
        to->shape[i] = tensor->shape[i];
        const uint64_t stride = tensor->strides ? (uint64_t)tensor->strides[i] : dense;
        to->strides[i] = (int64_t)(stride * (tensor->type_bits / 8));
    }
    return true;
}

static bool read_buffer(PyObject *object, bool is_output, Py_buffer *buffer, array *to) {
    int flags = PyBUF_RECORDS_RO | (is_output ? PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS : 0);
    if (PyObject_GetBuffer(object, buffer, flags) < 0)
        return false;
    if (buffer->ndim > MAX_RANK || (buffer->ndim && !buffer->strides))
        return refuse("an array has too many axes, or no strides");
    const char *format = buffer->format;
    format += strspn(format, PY_LITTLE_ENDIAN ? "@=^<" : "@=^>");
    *to = (array){
        .data = buffer->buf, .type = type_of(*format, buffer->itemsize), .rank = buffer->ndim};
    for (int i = 0; i < to->rank; i++) {
        to->shape[i] = buffer->shape[i];
        to->strides[i] = buffer->strides[i];
    }
    return true;
}

static bool read_array(PyObject *object, bool is_output, Py_buffer *buffer, array *to) {
    return (PyCapsule_CheckExact(object) ? read_capsule(object, to)
                                         : read_buffer(object, is_output, buffer, to)) &&
           (to->type != PK_NO_TYPE || refuse("an array has a type that no operator takes"));
}

static bool copy_offsets(const array *from, batch_offsets *to) {
    if (from->rank != 1 || from->shape[0] < 1 || !from->data ||
        (from->type != PK_INT32 && from->type != PK_INT64))
        return refuse("offsets must be a list of integers that begins with 0");
    to->clouds = from->shape[0] - 1;
    to->values = PyMem_Calloc((size_t)from->shape[0], sizeof *to->values);
    if (!to->values)
        return PyErr_NoMemory() != NULL;
    for (int64_t i = 0; i <= to->clouds; i++) {
        const char *element = from->data + i * from->strides[0];
        int32_t narrow;
        memcpy(&narrow, element, sizeof narrow);
        to->values[i] = narrow;
        if (from->type == PK_INT64)
            memcpy(&to->values[i], element, sizeof *to->values);
    }
    return true;
}

bool read_offsets(PyObject *object, batch_offsets *offsets) {
    if (object == Py_None)
        return true;
    Py_buffer buffer = {0};
    array from;
    bool done = read_array(object, false, &buffer, &from) && copy_offsets(&from, offsets);
    PyBuffer_Release(&buffer);
    return done;
}

bool read_view(PyObject *object, const char *axes, const batch_offsets batches[2], bool is_output,
               Py_buffer *buffer, pk_view *view) {
    array from;
    if (object == Py_None)
        return true;
    if (!read_array(object, is_output, buffer, &from))
        return false;
    const int batch_axes = from.rank - (int)strcspn(axes, " ");
    if (batch_axes < 0 || batch_axes > 1)
        return refuse("an array has the wrong number of axes");

    *view = pk_array(from.data, from.type, 1, 1);
    const batch_offsets *batch = NULL;
    for (int i = 0; i < from.rank; i++) {
        const int64_t size = from.shape[i], stride = from.strides[i];
        if (i < batch_axes) {
            view->clouds = size, view->cloud_stride = stride;
            continue;
        }
        const char axis = axes[i - batch_axes];
        if (axis == 'C') {
            view->channels = size, view->channel_stride = stride;
        } else if (axis == 'K') {
            view->samples *= size, view->sample_stride = stride;
        } else {
            view->rows = size, view->row_stride = stride;
            batch = axis == 'R' ? NULL : &batches[axis == 'M'];
        }
    }
    if (!batch_axes && batch && batch->values)
        *view = pk_ragged(*view, batch->clouds, batch->values);
    return true;
}
