/* What the files of _cordon.native share. It must come before any other header. */
#pragma once

#define Py_LIMITED_API 0x030A0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* These reach into an object's header, which a free-threaded Python lays out otherwise. */
#undef Py_INCREF
#undef Py_DECREF
#undef Py_XDECREF
#undef Py_TYPE
#pragma GCC poison Py_INCREF Py_DECREF Py_XDECREF Py_TYPE

/* These are from native_columns.c. */
PyObject *join_strings(PyObject *self, PyObject *arguments);
PyObject *split_strings(PyObject *self, PyObject *arguments);
PyObject *encode_items(PyObject *self, PyObject *arguments);
PyObject *decode_items(PyObject *self, PyObject *arguments);
