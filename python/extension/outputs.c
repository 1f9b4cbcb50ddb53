/* Memory for large outputs. malloc returns large blocks to the system, so each call would fault in
 * its outputs page by page, which can take several times as long as the operator. Here a block that
 * Python frees waits for the next output of about its size. The GIL guards the pool. */
#include "extension.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define LARGE_ELEMENTS 65536
#define MAX_IDLE_BLOCKS 64
#define PAGE ((size_t)4096)
#define HUGE_PAGES_FROM ((size_t)4 << 20) /* as in NumPy */

typedef struct block {
    void *data;
    size_t capacity;
} block;

static block idle[MAX_IDLE_BLOCKS]; /* the oldest first */
static int idle_count;
static size_t idle_bytes;

static block take_idle(int position) {
    const block taken = idle[position];
    idle_count--;
    idle_bytes -= taken.capacity;
    memmove(idle + position, idle + position + 1, (size_t)(idle_count - position) * sizeof *idle);
    return taken;
}

size_t release_idle_outputs(void) {
    const size_t bytes = idle_bytes;
    while (idle_count)
        free(take_idle(0).data);
    return bytes;
}

/* Rounded up by at most a quarter, so that outputs whose sizes vary a little share their blocks. */
static size_t capacity_for(size_t size) {
    size_t step = PAGE;
    while (step <= size / 8)
        step *= 2;
    return (size / step + 1) * step;
}

static block take_block(size_t size) {
    const size_t capacity = capacity_for(size);
    for (int i = idle_count - 1; i >= 0; i--)
        if (idle[i].capacity == capacity)
            return take_idle(i);
    const block made = {aligned_alloc(PAGE, capacity), capacity};
#ifdef MADV_HUGEPAGE
    if (made.data && capacity >= HUGE_PAGES_FROM)
        madvise(made.data, capacity, MADV_HUGEPAGE);
#endif
    return made;
}

static void return_block(block freed) {
    if (freed.capacity > MAX_IDLE_BYTES) {
        free(freed.data);
        return;
    }
    while (idle_count == MAX_IDLE_BLOCKS || freed.capacity > MAX_IDLE_BYTES - idle_bytes)
        free(take_idle(0).data);
    idle[idle_count++] = freed;
    idle_bytes += freed.capacity;
}

/* OutputMemory(size): so many bytes, not cleared, with the buffer protocol. */
typedef struct output_memory {
    PyObject base;
    block block;
    Py_ssize_t size;
} output_memory;

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *bytes;
    if (!PyArg_ParseTuple(arguments, "O!", &PyLong_Type, &bytes))
        return NULL;
    const Py_ssize_t size = PyLong_AsSsize_t(bytes); /* -1 if it overflows */
    const block taken = size < 0 ? (block){0} : take_block((size_t)size);
    if (!taken.data) {
        PyErr_Clear();
        return PyErr_Format(PyExc_MemoryError, "cannot allocate an output of %S bytes", bytes);
    }
    output_memory *memory = (output_memory *)PyType_GenericAlloc(type, 0);
    if (!memory) {
        return_block(taken);
        return NULL;
    }
    memory->block = taken;
    memory->size = size;
    return &memory->base;
}

static void destroy(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    return_block(((output_memory *)self)->block);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int expose(PyObject *self, Py_buffer *buffer, int flags) {
    const output_memory *memory = (output_memory *)self;
    return PyBuffer_FillInfo(buffer, self, memory->block.data, memory->size, false, flags);
}

int add_output_memory(PyObject *module) {
    PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_bf_getbuffer, expose}, {0}};
    PyObject *type = PyType_FromSpec(&(PyType_Spec){.name = "pointkern._core.OutputMemory",
                                                    .basicsize = sizeof(output_memory),
                                                    .flags = Py_TPFLAGS_DEFAULT,
                                                    .slots = slots});
    const int status = type ? PyModule_AddType(module, (PyTypeObject *)type) : -1;
    Py_XDECREF(type);
    return status;
}

/* An output is the tuple of its shape and its type. */
static bool is_large(PyObject *output) {
    PyObject *shape = PyTuple_GetItem(output, 0);
    double elements = 1;
    for (Py_ssize_t axis = shape ? PyTuple_Size(shape) : 0; axis-- > 0 && !PyErr_Occurred();)
        elements *= PyLong_AsDouble(PyTuple_GetItem(shape, axis));
    return elements >= LARGE_ELEMENTS;
}

PyObject *allocate_outputs(PyObject *outputs, PyObject *make_small, PyObject *make_large) {
    const Py_ssize_t count = PyTuple_Size(outputs);
    PyObject *arrays = count < 0 ? NULL : PyTuple_New(count);
    for (Py_ssize_t i = 0; arrays && i < count; i++) {
        PyObject *output = PyTuple_GetItem(outputs, i), *array = NULL;
        if (output == Py_None) {
            array = Py_NewRef(Py_None);
        } else {
            PyObject *make = is_large(output) ? make_large : make_small;
            array = PyErr_Occurred() ? NULL : PyObject_CallObject(make, output);
        }
        if (array)
            PyTuple_SetItem(arrays, i, array);
        else
            Py_CLEAR(arrays);
    }
    return arrays;
}
