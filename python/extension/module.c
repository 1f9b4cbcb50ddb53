#include "extension.h"

#include <string.h>

static PyObject *raise_status(pk_status status, const pk_context *context) {
    const char *message = pk_error(context);
    PyErr_SetString(status == PK_ERROR_ARGUMENT ? PyExc_ValueError
                    : status == PK_ERROR_MEMORY ? PyExc_MemoryError
                                                : PyExc_RuntimeError,
                    message + (strncmp(message, "pk_", 3) ? 0 : 3));
    return NULL;
}

typedef struct call {
    batch_offsets batches[2];
    const char *layout; /* the words of the arrays that are still to be read */
    int count;
    Py_buffer buffers[MAX_ARRAYS]; /* only the first `count` are set */
} call;

/* The operator takes the arrays in this order: all inputs, then all outputs. */
static bool read_arrays(call *state, PyObject *tuple, bool are_outputs, pk_view *views) {
    for (Py_ssize_t i = 0, size = PyTuple_Size(tuple); i < size; i++) {
        Py_buffer *buffer = memset(&state->buffers[state->count], 0, sizeof *buffer);
        if (!read_view(PyTuple_GetItem(tuple, i), state->layout, state->batches, are_outputs,
                       buffer, &views[state->count++]))
            return false;
        state->layout += strcspn(state->layout, " ");
        state->layout += *state->layout == ' ';
    }
    return true;
}

static bool read_parameters(PyObject *tuple, double *parameters) {
    for (Py_ssize_t i = 0, size = PyTuple_Size(tuple); i < size; i++) {
        parameters[i] = PyFloat_AsDouble(PyTuple_GetItem(tuple, i));
        if (parameters[i] == -1 && PyErr_Occurred())
            return false;
    }
    return true;
}

static PyObject *call_operator(const operator_entry *entry, pk_view *views,
                               const double *parameters) {
    lease borrowed = borrow_context();
    if (!borrowed.context)
        return raise_status(PK_ERROR_MEMORY, NULL);
    PyThreadState *thread = PyEval_SaveThread();
    pk_status status = entry->call(borrowed.context, views, parameters);
    PyEval_RestoreThread(thread);
    PyObject *result = status ? raise_status(status, borrowed.context) : Py_NewRef(Py_None);
    return_context(borrowed);
    return result;
}

static PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    enum { NAME, LAYOUT, INPUTS, OUTPUTS, PARAMETERS, OFFSETS, SECOND_OFFSETS, ARGUMENTS };
    if (count != ARGUMENTS || !PyTuple_Check(arguments[INPUTS]) ||
        !PyTuple_Check(arguments[OUTPUTS]) || !PyTuple_Check(arguments[PARAMETERS]) ||
        PyTuple_Size(arguments[INPUTS]) + PyTuple_Size(arguments[OUTPUTS]) > MAX_ARRAYS ||
        PyTuple_Size(arguments[PARAMETERS]) > MAX_PARAMETERS)
        return PyErr_Format(PyExc_TypeError, "wrong arguments for run()");
    const char *name = PyUnicode_AsUTF8AndSize(arguments[NAME], NULL);
    const char *layout = name ? PyUnicode_AsUTF8AndSize(arguments[LAYOUT], NULL) : NULL;
    if (!layout)
        return NULL;
    const operator_entry *entry = find_operator(name);
    if (!entry)
        return PyErr_Format(PyExc_ValueError, "there is no operator %s", name);

    call state;
    state.batches[0] = state.batches[1] = (batch_offsets){0};
    state.layout = layout;
    state.count = 0;
    pk_view views[MAX_ARRAYS] = {0};
    double parameters[MAX_PARAMETERS] = {0};
    PyObject *result = NULL;
    if (read_parameters(arguments[PARAMETERS], parameters) &&
        read_offsets(arguments[OFFSETS], &state.batches[0]) &&
        read_offsets(arguments[SECOND_OFFSETS], &state.batches[1]) &&
        read_arrays(&state, arguments[INPUTS], false, views) &&
        read_arrays(&state, arguments[OUTPUTS], true, views))
        result = call_operator(entry, views, parameters);
    while (state.count)
        PyBuffer_Release(&state.buffers[--state.count]);
    PyMem_Free(state.batches[0].values);
    PyMem_Free(state.batches[1].values);
    return result;
}

static PyObject *allocate(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
    (void)module;
    return count == 3 ? allocate_outputs(arguments[0], arguments[1], arguments[2])
                      : PyErr_Format(PyExc_TypeError, "wrong arguments for allocate()");
}

static PyObject *set_threads(PyObject *module, PyObject *arguments) {
    (void)module;
    pk_context_options options = {0};
    pk_context *trial;
    if (!PyArg_ParseTuple(arguments, "i", &options.threads))
        return NULL;
    pk_status status = pk_create(&options, &trial);
    if (status)
        return raise_status(status, NULL);
    pk_destroy(trial);
    choose_threads(options.threads);
    return Py_NewRef(Py_None);
}

static PyObject *describe(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    lease borrowed = borrow_context();
    if (!borrowed.context)
        return raise_status(PK_ERROR_MEMORY, NULL);
    const char *backend = pk_backend_name(pk_context_backend(borrowed.context));
    int threads = pk_context_threads(borrowed.context);
    return_context(borrowed);
    return Py_BuildValue("ssi", pk_version(), backend, threads);
}

static PyObject *release_memory(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    return PyLong_FromSize_t(release_idle_contexts() + release_idle_outputs());
}

static PyMethodDef methods[] = {
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"allocate", (PyCFunction)(void (*)(void))allocate, METH_FASTCALL, NULL},
    {"set_threads", set_threads, METH_VARARGS, NULL},
    {"describe", describe, METH_NOARGS, NULL},
    {"release_memory", release_memory, METH_NOARGS, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, add_output_memory}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "pointkern._core",
                                 .m_methods = methods, .m_slots = slots};

PyMODINIT_FUNC PyInit__core(void) { return PyModuleDef_Init(&definition); }
