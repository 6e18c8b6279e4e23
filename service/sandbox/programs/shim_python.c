/* An audit hook, which announces the acts that only Python can see: see sandbox/act.h. The shim
 * adds it before the interpreter starts, so every Python in a sandbox has it, whatever its flags.
 * It is in C because Python calls it for each sys._getframe(), and the like. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/types.h>

#include "base/cleanup.h"
#include "sandbox/act.h"
#include "sandbox/layout.h"
#include "sandbox/programs/shim.h"

/* These never change in Python 3, and are NULL in any other program. */
#define PYTHON __attribute__((weak, visibility("default")))
PYTHON int PySys_AddAuditHook(int (*hook)(const char *event, void *arguments, void *data),
                              void *data);
PYTHON void *PyTuple_GetItem(void *tuple, ssize_t position);
PYTHON void *PyDict_GetItemString(void *dictionary, const char *key);
PYTHON void *PyObject_GetAttrString(void *object, const char *name);
PYTHON int PyBytes_AsStringAndSize(void *bytes, char **ret, ssize_t *ret_size);
PYTHON int PyUnicode_FSConverter(void *path, void **ret_bytes);
PYTHON void *PyEval_GetGlobals(void);
PYTHON void *PyErr_SetFromErrno(void *type);
PYTHON void PyErr_Clear(void);
PYTHON void Py_DecRef(void *object);
PYTHON void *PyEval_GetBuiltins(void);
PYTHON int PyDict_SetItemString(void *dictionary, const char *key, void *value);
PYTHON void *PyCFunction_NewEx(const void *definition, void *self, void *module_name);
PYTHON void *PyObject_CallFunctionObjArgs(void *function, ...);
PYTHON void *PyLong_FromVoidPtr(void *pointer);
PYTHON void Py_IncRef(void *object);
PYTHON extern void *PyExc_OSError;

bool is_python(void)
{
    return PySys_AddAuditHook != NULL;
}

/* Borrows the content of a bytes object. Anything else counts as empty. */
static struct bytes content_of(void *object)
{
    char *data = NULL;
    ssize_t size = 0;
    if (object && PyBytes_AsStringAndSize(object, &data, &size) == 0)
        return (struct bytes){data, (size_t)size};
    PyErr_Clear();
    return (struct bytes){"", 0};
}

static void release(void **object)
{
    Py_DecRef(*object);
}
#define auto_object __attribute__((cleanup(release)))

/* Returns a new bytes object for a string or a path, or NULL. */
static void *encode(void *object)
{
    void *encoded = NULL;
    if (!object || !PyUnicode_FSConverter(object, &encoded))
        PyErr_Clear();
    return encoded;
}

static bool has_any(struct bytes text, const char *const *words)
{
    while (*words && !memmem(text.data, text.size, *words, strlen(*words)))
        words++;
    return *words != NULL;
}

/* Libraries execute strings all the time, as dataclasses and namedtuple do. */
static bool is_called_by_program(void)
{
    void *globals = PyEval_GetGlobals();
    auto_object void *file = encode(globals ? PyDict_GetItemString(globals, "__file__") : NULL);
    const char *path = content_of(file).data;
    return globals && (!file || (writable_place_of(path) && !strstr(path, "-packages/")));
}

/* The event "exec" has only a code object, so the text is kept from the event "compile". */
static _Thread_local char *compiled_text;

static bool on_compile(void *arguments)
{
    /* The rules that apply to a string concern the network and processes. Formulas are left out. */
    static const char *const signs[] = {"socket",  "urllib",  "requests", "http",
                                        "fork",    "ctypes",  "Popen",    "subprocess",
                                        "Process", ".bashrc", "profile",  NULL};
    free(TAKE(compiled_text));
    auto_object void *file = encode(PyTuple_GetItem(arguments, 1));
    if (*content_of(file).data == '/' || !is_called_by_program())
        return true;
    struct bytes text = content_of(PyTuple_GetItem(arguments, 0));
    if (text.size <= ACT_MAX_DETAIL_BYTES && has_any(text, signs))
        compiled_text = strndup(text.data, text.size);
    return true;
}

static bool on_exec(__attribute__((unused)) void *arguments)
{
    if (!compiled_text || !is_called_by_program())
        return true;
    auto_free char *text = TAKE(compiled_text);
    return announce(BEGUN_PYTHON_CODE, "", text, strlen(text));
}

static bool on_rmtree(void *arguments)
{
    auto_object void *path = encode(PyTuple_GetItem(arguments, 0));
    return !path || announce_path(BEGUN_DELETE_TREE, AT_FDCWD, content_of(path).data, "");
}

static bool on_request(void *arguments)
{
    auto_object void *url = encode(PyTuple_GetItem(arguments, 0));
    struct bytes body = content_of(PyTuple_GetItem(arguments, 1));
    return announce(BEGUN_CONNECTION, content_of(url).data, body.data, body.size);
}

static bool on_http_send(void *arguments)
{
    static const char *const signs[] = {"PATH", "root:", "PRIVATE KEY", "aws_secret", NULL};
    struct bytes data = content_of(PyTuple_GetItem(arguments, 1));
    if (!has_any(data, signs))
        return true;
    auto_object void *name = PyObject_GetAttrString(PyTuple_GetItem(arguments, 0), "host");
    auto_object void *host = encode(name);
    return announce(BEGUN_CONNECTION, content_of(host).data, data.data, data.size);
}

/* With any hook in place, id() builds a tuple for its event, and copy.deepcopy() calls it for each
 * object. So the built-in is replaced by one that skips the event until the program adds a hook. */
static void *audited_id;
static _Atomic bool has_other_hook;

static void *quick_id(__attribute__((unused)) void *module, void *object)
{
    return has_other_hook ? PyObject_CallFunctionObjArgs(audited_id, object, NULL)
                          : PyLong_FromVoidPtr(object);
}

/* The first import comes before any code that could keep the original. */
static bool on_import(__attribute__((unused)) void *arguments)
{
    enum { METH_O = 8 };
    static char manual[512];
    static const struct { /* This is a PyMethodDef. */
        const char *name;
        void *(*call)(void *module, void *object);
        int flags;
        const char *manual;
    } definition = {"id", quick_id, METH_O, manual};
    void *builtins = audited_id ? NULL : PyEval_GetBuiltins();
    if (!builtins || !(audited_id = PyDict_GetItemString(builtins, "id")))
        return true;
    Py_IncRef(audited_id);
    auto_object void *module = PyObject_GetAttrString(audited_id, "__self__");
    auto_object void *module_name = PyObject_GetAttrString(audited_id, "__module__");
    auto_object void *text = PyObject_GetAttrString(audited_id, "__doc__");
    auto_object void *encoded = encode(text);
    (void)snprintf(manual, sizeof manual, "id($module, obj, /)\n--\n\n%s",
                   content_of(encoded).data);
    auto_object void *function = PyCFunction_NewEx(&definition, module, module_name);
    if (!function || PyDict_SetItemString(builtins, "id", function) < 0)
        PyErr_Clear();
    return true;
}

static bool on_other_hook(__attribute__((unused)) void *arguments)
{
    has_other_hook = true;
    return true;
}

static int audit(const char *event, void *arguments, __attribute__((unused)) void *data)
{
    static const struct {
        const char *event;
        bool (*allows)(void *arguments);
    } handlers[] = {
        {"import", on_import},
        {"sys.addaudithook", on_other_hook},
        {"compile", on_compile},
        {"exec", on_exec},
        {"shutil.rmtree", on_rmtree},
        {"urllib.Request", on_request},
        {"http.client.send", on_http_send},
    };
    for (size_t i = 0; i < COUNT_OF(handlers); i++) {
        const char *name = handlers[i].event;
        if (event[0] != name[0] || event[1] != name[1] || strcmp(event, name) != 0)
            continue;
        if (handlers[i].allows(arguments))
            return 0;
        (void)PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

__attribute__((constructor)) static void add_audit_hook(void)
{
    if (is_python())
        (void)PySys_AddAuditHook(audit, NULL);
}
