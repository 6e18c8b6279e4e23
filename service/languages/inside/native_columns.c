/* Saves and loads long columns of objects for _cordon/variables/. Each function takes the address
 * and the length of a contiguous numpy array of them. */
#include "native.h"

/* Returns its strings with NUL between them, or None if that would be ambiguous or too long. It
 * takes no reference to them, which in a fork would copy every page that holds one. */
PyObject *join_strings(__attribute__((unused)) PyObject *self, PyObject *arguments)
{
    PyObject *address = NULL;
    Py_ssize_t count = 0, max_bytes = 0;
    if (!PyArg_ParseTuple(arguments, "Onn", &address, &count, &max_bytes))
        return NULL;
    PyObject **items = (PyObject **)PyLong_AsVoidPtr(address);
    Py_ssize_t total = 0, size = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *type = PyObject_Type(items[i]);
        Py_DecRef(type);
        const char *text =
            type == (PyObject *)&PyUnicode_Type ? PyUnicode_AsUTF8AndSize(items[i], &size) : NULL;
        if (!text || strlen(text) != (size_t)size || (total += size + 1) > max_bytes) {
            PyErr_Clear();
            return Py_BuildValue("");
        }
    }
    /* A bytes object has room for one more NUL after its end. */
    PyObject *joined = PyBytes_FromStringAndSize(NULL, total - 1);
    char *end = joined ? PyBytes_AsString(joined) : NULL;
    for (Py_ssize_t i = 0; end && i < count; i++)
        end = stpcpy(end, PyUnicode_AsUTF8AndSize(items[i], NULL)) + 1;
    return joined;
}

/* Fills it with what join_strings() gave, without the list that str.split() would make. */
PyObject *split_strings(__attribute__((unused)) PyObject *self, PyObject *arguments)
{
    PyObject *address = NULL;
    const char *text = NULL;
    Py_ssize_t count = 0, size = 0;
    if (!PyArg_ParseTuple(arguments, "Ony#", &address, &count, &text, &size))
        return NULL;
    PyObject **items = (PyObject **)PyLong_AsVoidPtr(address);
    for (Py_ssize_t i = 0, at = 0; i < count && at <= size; i++) {
        Py_ssize_t length = (Py_ssize_t)strnlen(text + at, (size_t)(size - at));
        PyObject *item = PyUnicode_DecodeUTF8(text + at, length, "surrogatepass");
        if (!item)
            return NULL;
        Py_DecRef(items[i]);
        items[i] = item;
        at += length + 1;
    }
    return Py_BuildValue("");
}

/* Returns a list of its distinct objects and a byte for each item, which is an index into that. It
 * returns None if there are too many. */
PyObject *encode_items(__attribute__((unused)) PyObject *self, PyObject *arguments)
{
    enum { MAX_DISTINCT = 256, SLOTS = 1021 };
    PyObject *address = NULL;
    Py_ssize_t count = 0;
    if (!PyArg_ParseTuple(arguments, "On", &address, &count))
        return NULL;
    PyObject **items = (PyObject **)PyLong_AsVoidPtr(address);
    PyObject *distinct = PyList_New(0), *encoded = PyBytes_FromStringAndSize(NULL, count);
    uint8_t *codes = distinct && encoded ? (uint8_t *)PyBytes_AsString(encoded) : NULL;
    PyObject *seen[SLOTS] = {0};
    uint8_t code_of[SLOTS] = {0};
    for (Py_ssize_t i = 0; codes && i < count; i++) {
        size_t slot = (uintptr_t)items[i] % SLOTS;
        while (seen[slot] && seen[slot] != items[i])
            slot = (slot + 1) % SLOTS;
        if (!seen[slot]) {
            seen[slot] = items[i];
            code_of[slot] = (uint8_t)PyList_Size(distinct);
            if (PyList_Size(distinct) == MAX_DISTINCT || PyList_Append(distinct, items[i]) < 0) {
                codes = NULL;
                break;
            }
        }
        codes[i] = code_of[slot];
    }
    if (codes)
        return Py_BuildValue("(NN)", distinct, encoded);
    Py_DecRef(distinct);
    Py_DecRef(encoded);
    PyErr_Clear();
    return Py_BuildValue("");
}

/* Fills it with what encode_items() gave. */
PyObject *decode_items(__attribute__((unused)) PyObject *self, PyObject *arguments)
{
    PyObject *address = NULL, *distinct = NULL;
    const uint8_t *codes = NULL;
    Py_ssize_t count = 0, size = 0;
    if (!PyArg_ParseTuple(arguments, "OnOy#", &address, &count, &distinct, &codes, &size))
        return NULL;
    PyObject **items = (PyObject **)PyLong_AsVoidPtr(address);
    for (Py_ssize_t i = 0; i < count && i < size; i++) {
        PyObject *item = PyList_GetItem(distinct, codes[i]);
        if (!item)
            return NULL;
        Py_IncRef(item);
        Py_DecRef(items[i]);
        items[i] = item;
    }
    return Py_BuildValue("");
}
