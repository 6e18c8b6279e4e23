/* The part of a Node session that must be C: JavaScript can neither receive descriptors nor stop a
 * loop that never yields.
 *
 * A thread waits for calls and for SIGINT, and wakes the event loop for both. If the loop does not
 * take up an interrupt in time, the thread has V8 end whatever JavaScript is running. That cannot
 * be caught, and leaves the variables as they are. */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "interpreter.h"
#include "sandbox/act.h"

/* Node exports these, and Node-API promises that they never change. Declaring them here spares the
 * build Node's headers. Every handle is a pointer, and every status is 0 for success. */
typedef void *napi_callback(void *env, void *info);
int napi_create_function(void *env, const char *name, size_t name_size, napi_callback *callback,
                         void *data, void **ret);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **ret_this,
                     void **ret_data);
int napi_get_boolean(void *env, bool value, void **ret);
int napi_create_uint32(void *env, uint32_t value, void **ret);
int napi_create_string_utf8(void *env, const char *text, size_t size, void **ret);
int napi_create_buffer_copy(void *env, size_t size, const void *data, void **ret_data, void **ret);
int napi_create_threadsafe_function(void *env, void *function, void *resource, void *name,
                                    size_t max_queue_size, size_t thread_count, void *finalize_data,
                                    void *finalize, void *context, void *call, void **ret);
int napi_call_threadsafe_function(void *function, void *data, int is_blocking);

/* This is the public start of libuv's uv_loop_t, which is the same in all of its versions 1.x. */
struct uv_loop {
    void *data;
    unsigned active_handles;
    void *handle_queue[2];
    unsigned active_requests;
};
int napi_get_uv_event_loop(void *env, struct uv_loop **ret);

/* These are public methods of v8::Isolate, which Node-API has no equivalent of. */
void *isolate_get_current(void) __asm__("_ZN2v87Isolate10GetCurrentEv");
void isolate_terminate(void *isolate) __asm__("_ZN2v87Isolate18TerminateExecutionEv");
void isolate_cancel_terminate(void *isolate) __asm__("_ZN2v87Isolate24CancelTerminateExecutionEv");

enum { CHANNEL = 3, PATIENCE_MS = 100, STOP_PATIENCE_MS = 1000 };

static void *isolate, *wake_up;
static int signals = -1;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct buffer call; /* It is empty once JavaScript has taken it. */
static struct fds call_streams;
static bool has_call; /* This holds from a call's arrival until its end. */
static bool is_interrupted;
static _Atomic bool is_stop_pending;

static void note_signal(__attribute__((unused)) int number)
{
    int saved = errno;
    (void)eventfd_write(signals, 1);
    errno = saved;
}

/* The call has begun a blocking act. Its thread is held here until V8 has been told to end it, so
 * that no `catch` block runs. */
static void note_stop(int number)
{
    /* The kernel may give the signal to any thread, and only JavaScript's can be held. */
    if (gettid() != getpid()) {
        (void)tgkill(getpid(), getpid(), number);
        return;
    }
    int saved = errno;
    is_stop_pending = true;
    note_signal(number);
    for (int waited_ms = 0; is_stop_pending && waited_ms < STOP_PATIENCE_MS; waited_ms++)
        (void)poll(NULL, 0, 1);
    errno = saved;
}

static void handle_sigint(void)
{
    (void)sigaction(STOP_SIGNAL,
                    &(struct sigaction){.sa_handler = note_stop, .sa_flags = SA_RESTART}, NULL);
    (void)sigaction(SIGINT, &(struct sigaction){.sa_handler = note_signal, .sa_flags = SA_RESTART},
                    NULL);
}

static void *await_service(__attribute__((unused)) void *unused)
{
    bool has_stopped = false;
    for (int patience = -1;;) {
        struct pollfd events[] = {{CHANNEL, POLLIN}, {signals, POLLIN}};
        int ready = poll(events, COUNT_OF(events), patience);
        LOCK(&lock);
        /* The call comes first, since an interrupt may be meant for it. */
        if (events[0].revents) {
            interpreter_receive(CHANNEL, &call, &call_streams);
            has_call = true;
        }
        if (events[1].revents && eventfd_read(signals, &(eventfd_t){0}) == 0)
            is_interrupted = has_call;
        /* If no code was running at a stop, V8 ends the wake-up instead. The next one must run. */
        bool stops = events[1].revents && is_stop_pending;
        if (is_interrupted && (stops || (!ready && !has_stopped)))
            isolate_terminate(isolate);
        has_stopped = stops;
        if (stops)
            is_stop_pending = false;
        patience = is_interrupted ? PATIENCE_MS : -1;
        (void)napi_call_threadsafe_function(wake_up, NULL, false);
    }
    return NULL;
}

/* listen(callback) returns false if the thread cannot be started. */
static void *start_listening(void *env, void *info)
{
    void *callback = NULL, *name = NULL, *result = NULL;
    pthread_t thread;
    isolate = isolate_get_current();
    signals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    handle_sigint();
    bool works = signals >= 0 &&
                 !napi_get_cb_info(env, info, &(size_t){1}, &callback, NULL, NULL) &&
                 !napi_create_string_utf8(env, "", 0, &name) &&
                 !napi_create_threadsafe_function(env, callback, NULL, name, 0, 1, NULL, NULL, NULL,
                                                  NULL, &wake_up) &&
                 !pthread_create(&thread, NULL, await_service, NULL);
    (void)napi_get_boolean(env, works, &result);
    return result;
}

/* Returns the fields of the call that is waiting, if any. Its streams become the standard ones. */
static void *take_call(void *env, __attribute__((unused)) void *info)
{
    LOCK(&lock);
    void *message = NULL;
    if (!call.size || napi_create_buffer_copy(env, call.size, call.data, NULL, &message))
        return NULL;
    interpreter_adopt_streams(&call_streams);
    fds_close(&call_streams);
    buffer_free(&call);
    return message;
}

static void drop_interrupt_locked(void)
{
    if (is_interrupted)
        isolate_cancel_terminate(isolate);
    is_interrupted = false;
}

static void *take_interrupt(void *env, __attribute__((unused)) void *info)
{
    LOCK(&lock);
    bool was_interrupted = is_interrupted;
    drop_interrupt_locked();
    void *result = NULL;
    (void)napi_get_boolean(env, was_interrupted, &result);
    return result;
}

static void *end_call(__attribute__((unused)) void *env, __attribute__((unused)) void *info)
{
    LOCK(&lock);
    has_call = false;
    drop_interrupt_locked();
    interpreter_release_streams();
    return NULL;
}

static void *reclaim_sigint(__attribute__((unused)) void *env, __attribute__((unused)) void *info)
{
    handle_sigint();
    return NULL;
}

/* Returns how many operations on files, look-ups, hashes and the like are under way. */
static void *count_requests(void *env, __attribute__((unused)) void *info)
{
    struct uv_loop *loop = NULL;
    void *result = NULL;
    if (!napi_get_uv_event_loop(env, &loop))
        (void)napi_create_uint32(env, loop->active_requests, &result);
    return result;
}

/* V8 acts on this at the next function call or turn of a loop. */
static void *terminate(__attribute__((unused)) void *env, __attribute__((unused)) void *info)
{
    isolate_terminate(isolate);
    return NULL;
}

__attribute__((visibility("default"))) void *napi_register_module_v1(void *env, void *exports);

void *napi_register_module_v1(void *env, void *exports)
{
    static const struct {
        const char *name;
        napi_callback *callback;
    } functions[] = {
        {"listen", start_listening},       {"takeCall", take_call},
        {"takeInterrupt", take_interrupt}, {"endCall", end_call},
        {"terminate", terminate},          {"reclaimSigint", reclaim_sigint},
        {"countRequests", count_requests},
    };
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        void *function = NULL;
        if (!napi_create_function(env, NULL, 0, functions[i].callback, NULL, &function))
            (void)napi_set_named_property(env, exports, functions[i].name, function);
    }
    return exports;
}
