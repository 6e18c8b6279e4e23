/* _cordon.native: the part of the Python hooks that must be C.
 *
 * A warm template is a real `python3 main.py`. Just before it opens the script, the interpreter
 * asks sys.path_hooks whether that path is an archive, with no Python frame on the stack; serve()
 * is such a hook. It comes back in each forked process and runs the script from there, so that
 * tracebacks, warnings and the recursion limit see only the program's own frames. */
#include "native.h"

#include <dlfcn.h>
#include <link.h>
#include <linux/sockios.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/wire.h"
#include "interpreter.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"

/* Outside the limited API, but exported unchanged by every Python 3. Reading the file as the
 * interpreter does keeps its very messages for bad encodings and NUL. */
PyAPI_FUNC(PyObject *) PyRun_FileExFlags(FILE *file, const char *name, int start, PyObject *globals,
                                         PyObject *locals, int close, void *flags);

PyAPI_FUNC(void) PyEval_SetTrace(int (*trace)(PyObject *, PyObject *frame, int event, PyObject *),
                                 PyObject *context);

enum { EXIT_BY_SIGINT = -1 };

static long minor_version(void)
{
    return strtol(Py_GetVersion() + strlen("3."), NULL, 10);
}

/* Python caches each look-up by the address of the name. A new string would take a new entry every
 * time, and a fork would have to copy the page that holds it. */
static PyObject *get_attribute(PyObject *object, const char *name)
{
    PyObject *interned = PyUnicode_InternFromString(name);
    PyObject *value = interned ? PyObject_GetAttr(object, interned) : NULL;
    Py_DecRef(interned);
    return value;
}

/* Calls a function of _cordon.template, and takes over `arguments`. They are ours, and only fail
 * when the interpreter is beyond use. */
static PyObject *call(PyObject *hooks, const char *name, PyObject *arguments)
{
    PyObject *function = get_attribute(hooks, name);
    PyObject *result = function ? PyObject_CallObject(function, arguments) : NULL;
    if (!result) {
        PyErr_Print();
        _exit(127);
    }
    Py_DecRef(arguments);
    Py_DecRef(function);
    return result;
}

static void append_text(PyObject *list, const char *text)
{
    PyObject *item = PyUnicode_DecodeFSDefault(text);
    if (!item || PyList_Append(list, item) < 0)
        _exit(127);
    Py_DecRef(item);
}

/* (argv, the assignments that differ from the template's) */
static PyObject *describe_start(const struct start *start)
{
    PyObject *argv = PyList_New(0), *changes = PyList_New(0);
    for (size_t i = 0; i < start->argv.count; i++)
        append_text(argv, start->argv.items[i]);
    for (size_t i = 0; i < start->env.count; i++) {
        char **current = environ;
        while (*current && strcmp(*current, start->env.items[i]) != 0)
            current++;
        if (!*current)
            append_text(changes, start->env.items[i]);
    }
    return Py_BuildValue("(NN)", argv, changes);
}

/* As the interpreter does before it prints a traceback, so that earlier output comes first. */
static void flush_streams(void)
{
    static const char *const names[] = {"stderr", "stdout"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        PyObject *stream = PySys_GetObject(names[i]);
        PyObject *flush = stream ? get_attribute(stream, "flush") : NULL;
        Py_DecRef(flush ? PyObject_CallNoArgs(flush) : NULL);
        Py_DecRef(flush);
        PyErr_Clear();
    }
}

static int handle_exception(PyObject *hooks)
{
    bool is_exit = PyErr_ExceptionMatches(PyExc_SystemExit);
    bool is_interrupt = minor_version() >= 14 ? PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)
                                              : PyErr_Occurred() == PyExc_KeyboardInterrupt;
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    flush_streams();
    if (!is_exit) {
        PyErr_Restore(type, value, traceback);
        PyErr_Print();
        return is_interrupt ? EXIT_BY_SIGINT : 1;
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    Py_DecRef(type);
    Py_DecRef(traceback);
    return (int)PyLong_AsLong(call(hooks, "exit_code_of", Py_BuildValue("(N)", value)));
}

static int run_script(PyObject *hooks, const char *path)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        perror(path);
        return 2;
    }
    PyObject *globals = PyModule_GetDict(PyImport_AddModule("__main__"));
    Py_IncRef(globals);
    Py_LeaveRecursiveCall(); /* the call of this hook is not the program's */
    PyObject *result = PyRun_FileExFlags(file, path, Py_file_input, globals, globals, 1, NULL);
    if (result)
        flush_streams();
    int code = result ? 0 : handle_exception(hooks);
    Py_DecRef(globals);
    return code;
}

static int read_library_count(struct dl_phdr_info *library, __attribute__((unused)) size_t size,
                              __attribute__((unused)) void *unused)
{
    return (int)library->dlpi_adds;
}

static int libraries_loaded(void)
{
    return dl_iterate_phdr(read_library_count, NULL);
}

__attribute__((noreturn)) static void finish(PyObject *hooks, int code, int template_libraries)
{
    bool is_done = call(hooks, "finish", NULL) == Py_True;
    if (!is_done && Py_FinalizeEx() < 0 && code != EXIT_BY_SIGINT)
        code = 120;
    if (code == EXIT_BY_SIGINT) {
        (void)signal(SIGINT, SIG_DFL);
        (void)kill(getpid(), SIGINT);
    }
    /* The template's libraries have nothing to do at exit. One that the program loaded might. */
    if (!is_done || libraries_loaded() != template_libraries)
        exit(code);
    (void)fflush(NULL);
    exit_ahead(code);
}

/* A fork copies each page at its first write, and maps its libraries again at the first read. Going
 * through the motions of a run pays for most of those before there is a caller to wait for them. */
static void rehearse(PyObject *hooks)
{
    PyObject *path = call(hooks, "before_rehearsal", NULL), *globals = PyDict_New();
    FILE *file = fopen(PyBytes_AsString(path), "rbe");
    if (file && globals)
        Py_DecRef(PyRun_FileExFlags(file, "", Py_file_input, globals, globals, 1, NULL));
    PyErr_Clear();
    flush_streams();
    Py_DecRef(globals);
    Py_DecRef(path);
    Py_DecRef(call(hooks, "after_rehearsal", NULL));
    Py_DecRef(get_attribute(hooks, "begin"));
    Py_DecRef(get_attribute(hooks, "finish"));
    (void)libraries_loaded();
}

/* A fork that allocates from the free chunks of the template's heap copies a page for nearly each
 * one. With those taken, its allocations lie side by side, on pages that its rehearsal touches. */
static void fill_holes_in_heap(void)
{
    enum { MAX_FILLED_BYTES = 2 << 20, SMALLEST_CHUNK = 32 };
    static void *fillers;
    struct mallinfo2 heap = mallinfo2();
    size_t in_holes = heap.fordblks - heap.keepcost;
    for (size_t i = 0; in_holes <= MAX_FILLED_BYTES && i < in_holes / SMALLEST_CHUNK; i++) {
        void **filler = malloc(sizeof fillers);
        if (!filler)
            return;
        *filler = fillers;
        fillers = filler;
    }
}

/* What the interpreter does only the first few times, such as binding symbols and specializing
 * code, is done here in the template, and not again in every fork. */
static void settle(PyObject *hooks)
{
    enum { TIMES_TO_SPECIALIZE = 10 };
    for (int i = 0; i < TIMES_TO_SPECIALIZE; i++)
        rehearse(hooks);
    Py_DecRef(call(hooks, "freeze", NULL));
    fill_holes_in_heap();
}

static PyObject *serve(__attribute__((unused)) PyObject *self, PyObject *path)
{
    if (PyUnicode_CompareWithASCIIString(path, SANDBOX_WORKSPACE "/main.py") != 0) {
        PyErr_SetString(PyExc_ImportError, "not the script");
        return NULL;
    }
    PyObject *hooks = PyImport_ImportModule("_cordon.template");
    if (!hooks)
        return NULL;
    const char *greeting = PyBytes_AsString(call(hooks, "warm_up", NULL));
    settle(hooks);
    int template_libraries = libraries_loaded();
    PyOS_BeforeFork();
    int command_socket = template_serve(bytes_of(greeting));
    PyOS_AfterFork_Child();
    Py_DecRef(call(hooks, "after_fork", NULL));
    if (!start_is_urgent(command_socket))
        rehearse(hooks);

    struct start start = start_await(command_socket);
    if (variables_get(&start.env, LINE_BUFFERED_VARIABLE))
        (void)setvbuf(stdout, NULL, _IOLBF, 0);
    const char *script = PyBytes_AsString(call(hooks, "begin", describe_start(&start)));
    finish(hooks, run_script(hooks, script), template_libraries);
}

static int connect_to_server(void)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(REPORT_SOCKET, &address);
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&address, size)) < 0)
        return -1;
    return take_fd(&fd);
}

static void send_whole(int fd, struct bytes data)
{
    for (ssize_t sent = 0; data.size; data = bytes_after(data, (size_t)sent))
        if ((sent = TEMP_FAILURE_RETRY(send(fd, data.data, data.size, MSG_NOSIGNAL))) < 0)
            return;
}

/* The service notes how much has been printed when it reads a result, so the program must not print
 * more until then. The wait is bounded, since the service may have stopped listening. */
static void wait_until_read(int socket)
{
    enum { PAUSE_NS = 100000, MAX_PAUSES = 10000 };
    int unread = 0;
    for (int i = 0; i < MAX_PAUSES && ioctl(socket, SIOCOUTQ, &unread) == 0 && unread; i++)
        (void)nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
}

/* The interpreter's lock is kept, so no thread and no KeyboardInterrupt can tear a message. */
static PyObject *send_message(__attribute__((unused)) PyObject *self, PyObject *arguments)
{
    int stream = -1, waits = false;
    PyObject *fields = NULL;
    if (!PyArg_ParseTuple(arguments, "iO!|p", &stream, &PyList_Type, &fields, &waits))
        return NULL;
    auto_buffer struct buffer inner = {0};
    for (Py_ssize_t i = 0; i < PyList_Size(fields); i++) {
        char *data = NULL;
        Py_ssize_t size = 0;
        if (PyBytes_AsStringAndSize(PyList_GetItem(fields, i), &data, &size) < 0)
            return NULL;
        wire_add(&inner, (struct bytes){data, (size_t)size});
    }
    auto_buffer struct buffer framed = {0};
    wire_add(&framed, buffer_bytes(&inner));
    auto_close int own = stream < 0 ? connect_to_server() : -1;
    if (stream < 0) {
        send_whole(own, buffer_bytes(&framed));
    } else {
        /* A Python may have no such lock. */
        static pthread_mutex_t sending = PTHREAD_MUTEX_INITIALIZER;
        LOCK(&sending);
        send_whole(stream, buffer_bytes(&framed));
    }
    if (waits)
        wait_until_read(stream < 0 ? own : stream);
    return Py_BuildValue("");
}

/* Waits for a message, and returns its fields. Three descriptors that come with it become the
 * standard streams. Any others are the caller's to close, and their numbers are further fields. */
static PyObject *receive_message(__attribute__((unused)) PyObject *self, PyObject *socket)
{
    int fd = (int)PyLong_AsLong(socket);
    auto_fds struct fds fds = {0};
    auto_buffer struct buffer text = {0};
    PyThreadState *thread = PyEval_SaveThread();
    interpreter_receive(fd, &text, &fds);
    PyEval_RestoreThread(thread);
    if (fds.count == 3)
        interpreter_adopt_streams(&fds);
    else
        for (size_t i = 0; i < fds.count; i++)
            wire_add_integer(&text, take_fd(&fds.of[i]));
    PyObject *fields = PyList_New(0);
    for (struct wire_reader reader = {buffer_bytes(&text)}; reader.rest.size && !reader.broken;) {
        struct bytes field = wire_read(&reader);
        PyObject *item = PyBytes_FromStringAndSize(field.data, (Py_ssize_t)field.size);
        if (!item || PyList_Append(fields, item) < 0)
            _exit(127);
        Py_DecRef(item);
    }
    return fields;
}

static PyObject *end_call(__attribute__((unused)) PyObject *self,
                          __attribute__((unused)) PyObject *unused)
{
    interpreter_release_streams();
    return Py_BuildValue("");
}

/* Extension modules keep what they share in this dictionary, which Python code cannot reach. */
static PyObject *interpreter_state(__attribute__((unused)) PyObject *self,
                                   __attribute__((unused)) PyObject *unused)
{
    return Py_BuildValue("O", PyInterpreterState_GetDict(PyInterpreterState_Get()));
}

static int call_at_line(PyObject *function, PyObject *frame, int event,
                        __attribute__((unused)) PyObject *unused)
{
    enum { EVENT_LINE = 2 };
    if (event != EVENT_LINE)
        return 0;
    PyObject *result = PyObject_CallFunctionObjArgs(function, frame, NULL);
    Py_DecRef(result);
    return result ? 0 : -1;
}

/* Unlike one that sys.settrace() sets, this function stays in place after it has raised. */
static PyObject *trace_lines(__attribute__((unused)) PyObject *self, PyObject *function)
{
    PyEval_SetTrace(function == Py_None ? NULL : call_at_line,
                    function == Py_None ? NULL : function);
    return Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"encode_items", encode_items, METH_VARARGS, "Numbers the few objects that a column repeats."},
    {"decode_items", decode_items, METH_VARARGS, "Fills a column from such numbers."},
    {"join_strings", join_strings, METH_VARARGS, "Makes one bytes object of a column of text."},
    {"split_strings", split_strings, METH_VARARGS, "Fills a column of text from such bytes."},
    {"trace_lines", trace_lines, METH_O, "Calls a function with the frame before each line."},
    {"interpreter_state", interpreter_state, METH_NOARGS, "What extension modules share."},
    {"receive", receive_message, METH_O, "Waits for a message on the channel."},
    {"end_call", end_call, METH_NOARGS, "Ends a session's call."},
    {"serve", serve, METH_O, "A path hook that turns the interpreter into a template."},
    {"send", send_message, METH_VARARGS, "Sends the fields of one message on the channel."},
    {0},
};

/* Newer Pythons have these slots, and older ones refuse them. */
enum { SLOT_MULTIPLE_INTERPRETERS = 3, SLOT_GIL = 4 };
static PyModuleDef_Slot slots[] = {
    {SLOT_GIL, (void *)1},                   /* From 3.13: the module needs no GIL. */
    {SLOT_MULTIPLE_INTERPRETERS, (void *)2}, /* From 3.12: each may have a GIL of its own. */
    {0},
};

static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "_cordon.native",
                                    .m_methods = methods};

/* The same definition, after the header of a static, immortal object of a free-threaded Python. */
static struct {
    uintptr_t thread;
    uint16_t flags, mutex_and_gc_bits;
    uint32_t local_count;
    Py_ssize_t shared_count;
    PyTypeObject *type;
    char definition[sizeof module - sizeof(PyObject)];
} free_threaded_module = {.flags = 1 << 2, .local_count = UINT32_MAX};

static PyModuleDef *definition;

static void define_module(void)
{
    module.m_slots = slots + (minor_version() < 13) + (minor_version() < 12);
    memcpy(free_threaded_module.definition, (char *)&module + sizeof(PyObject),
           sizeof free_threaded_module.definition);
    bool is_free_threaded = dlsym(RTLD_DEFAULT, "PyUnstable_Module_SetGIL") != NULL;
    definition = is_free_threaded ? (PyModuleDef *)&free_threaded_module : &module;
}

__attribute__((visibility("default"))) PyObject *PyInit_native(void);

PyObject *PyInit_native(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, define_module);
    return PyModuleDef_Init(definition);
}
