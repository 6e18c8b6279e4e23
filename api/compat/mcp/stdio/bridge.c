#include "api/compat/mcp/stdio/bridge.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "api/compat/mcp/message.h"
#include "api/compat/mcp/stdio/relay.h"
#include "api/http/body.h"
#include "base/cleanup.h"

enum { PIECE_BYTES = 65536 };

struct bridge {
    struct relay relay;
    struct buffer line;
    bool line_is_too_long, input_has_ended;
};

static void free_bridge(struct bridge *bridge)
{
    relay_free(&bridge->relay);
    buffer_free(&bridge->line);
}

static void end_line(struct bridge *bridge)
{
    struct bytes line = buffer_bytes(&bridge->line);
    if (bridge->line_is_too_long)
        relay_print(&bridge->relay, rpc_error(NULL, RPC_BAD_MESSAGE, "A message is at most %d MiB",
                                              BODY_MOST_BYTES >> 20));
    else if (strspn(line.data, " \t\r") < line.size)
        relay_send(&bridge->relay, line);
    buffer_free(&bridge->line);
    bridge->line_is_too_long = false;
}

static void take_input(struct bridge *bridge, struct bytes rest)
{
    while (rest.size) {
        const char *newline = memchr(rest.data, '\n', rest.size);
        size_t size = newline ? (size_t)(newline - rest.data) : rest.size;
        /* One that is only somewhat too long is left to the service, and so refused by its id. */
        if (bridge->line.size + size > 2 * (size_t)BODY_MOST_BYTES)
            bridge->line_is_too_long = true;
        else
            buffer_add(&bridge->line, rest.data, size);
        if (newline)
            end_line(bridge);
        rest = bytes_after(rest, newline ? size + 1 : size);
    }
}

static void read_input(struct bridge *bridge)
{
    char piece[PIECE_BYTES];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    if (got > 0) {
        take_input(bridge, (struct bytes){piece, (size_t)got});
    } else if (!got || (errno != EAGAIN && errno != EINTR)) {
        end_line(bridge);
        bridge->input_has_ended = true;
    }
}

static bool has_event(int fd, short events)
{
    return poll(&(struct pollfd){fd, events}, 1, 0) > 0;
}

static int catch_stopping_signals(void)
{
    sigset_t stopping;
    (void)sigemptyset(&stopping);
    (void)sigaddset(&stopping, SIGTERM);
    (void)sigaddset(&stopping, SIGINT);
    (void)sigaddset(&stopping, SIGHUP);
    (void)pthread_sigmask(SIG_BLOCK, &stopping, NULL);
    return signalfd(-1, &stopping, SFD_CLOEXEC);
}

/* Its `revents` do not tell of a pipe's end in every libcurl, so has_event() is asked afterwards. A
 * closed output ends the wait too, though nothing is asked of it. */
static void await_events(const struct bridge *bridge, int signals, int log)
{
    struct curl_waitfd sources[] = {
        {bridge->input_has_ended ? -1 : STDIN_FILENO, CURL_WAIT_POLLIN},
        {signals, CURL_WAIT_POLLIN},
        {log, CURL_WAIT_POLLIN},
        {STDOUT_FILENO},
    };
    (void)curl_multi_poll(bridge->relay.multi, sources, COUNT_OF(sources), INT_MAX, NULL);
}

int bridge_run(const struct upstream *upstream, const struct own_service *own, struct error *err)
{
    auto_close int signals = catch_stopping_signals();
    if (signals < 0)
        return fail(err, errno, "cannot wait for signals: %m");
    __attribute__((cleanup(free_bridge))) struct bridge bridge = {0};
    relay_init(&bridge.relay, upstream);

    while (!bridge.input_has_ended || bridge.relay.errands) {
        await_events(&bridge, signals, own->log_fd);
        if (has_event(signals, POLLIN) || has_event(STDOUT_FILENO, 0) || bridge.relay.is_unheard)
            break;
        if (!bridge.input_has_ended && has_event(STDIN_FILENO, POLLIN))
            read_input(&bridge);
        relay_advance(&bridge.relay);
        if (has_event(own->log_fd, POLLIN) && !own_service_relay_log(own, NULL))
            return fail(err, EPIPE, "the service has ended");
    }
    relay_cancel_all(&bridge.relay);
    return 0;
}
