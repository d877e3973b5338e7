#include <Python.h>

static PyObject *times_seven(PyObject *module, PyObject *number) {
    return PyLong_FromLong(7 * PyLong_AsLong(number));
}

static PyMethodDef methods[] = {{"times_seven", times_seven, METH_O, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "answer", NULL, -1, methods};

PyMODINIT_FUNC PyInit_answer(void);

PyMODINIT_FUNC PyInit_answer(void) {
    return PyModule_Create(&definition);
}
