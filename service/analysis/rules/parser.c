#include "analysis/rules/parser.h"

#include <poll.h>
#include <sys/socket.h>

#include "analysis/rules/calls.h"
#include "base/alloc.h"
#include "base/assets.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "runtimes/companion.h"

extern const struct asset extractor_assets[];

enum {
    SMALL_SOURCE_SIZE = 16 * 1024,
    MAX_REPLY_SIZE = 8 * MIB,
    MEMORY_MB = 384,
    RESTING_MB = 16,
    SETTLE_MS = 250, /* it frees its trees only after it has answered */
    ANSWER_TIMEOUT_MS = 5000,
    /* A parser sees everyone's code, so none is kept for long. */
    SOURCES_PER_LIFE = 50000,
    BYTES_PER_LIFE = 32 * MIB,
    READ_SIZE = 4096,
};

struct parser {
    struct companion *companion; /* NULL until it is needed */
    bool busy;
    size_t sources, bytes;
    int64_t settles_at; /* 0 once its memory has been counted at rest */
};

/* Large sources queue for a parser of their own, so that they never hold up small ones. */
static struct lane {
    size_t width;
    pthread_cond_t vacancy;
    struct parser parsers[2];
} small_lane = {2, PTHREAD_COND_INITIALIZER}, large_lane = {1, PTHREAD_COND_INITIALIZER};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int launch(struct parser *parser, struct error *err)
{
    const char *python = companion_python();
    if (!python)
        return fail(err, ENOENT, "Python is not installed");

    size_t count = 0;
    while (extractor_assets[count].name)
        count++;
    auto_free struct input_file *files = xcalloc(count + 1, sizeof *files);
    for (size_t i = 0; i < count; i++)
        files[i] = (struct input_file){extractor_assets[i].name, asset_bytes(&extractor_assets[i])};
    auto_buffer struct buffer watched = {0};
    calls_list_python_names(&watched);
    files[count] = (struct input_file){"watched.txt", buffer_bytes(&watched)};

    const char *const argv[] = {python, "-I", "-S", "-B", "/workspace", NULL};
    struct companion_spec spec = {argv, files, count + 1, MEMORY_MB, RESTING_MB};
    return companion_start(&spec, &parser->companion, err);
}

static void retire(struct parser *parser)
{
    companion_stop(TAKE(parser->companion));
    parser->sources = 0;
    parser->bytes = 0;
}

/* Returns whether it is to be counted again. One at work wakes the task when it is done. */
static bool account(struct parser *parser)
{
    LOCK(&mutex);
    if (parser->busy || !parser->companion || !parser->settles_at)
        return false;
    if (parser->settles_at <= now_us())
        parser->settles_at = 0;
    companion_account(parser->companion);
    return parser->settles_at != 0;
}

static int64_t account_all(__attribute__((unused)) bool was_woken)
{
    bool again = false;
    for (size_t i = 0; i < COUNT_OF(small_lane.parsers); i++) {
        again |= account(&small_lane.parsers[i]);
        again |= account(&large_lane.parsers[i]);
    }
    return again ? 0 : NEVER;
}

static struct periodic_task accountant = PERIODIC_TASK("parsers", account_all, SETTLE_MS);

int parser_start(struct error *err)
{
    if (!companion_python())
        return 0; /* Python in other languages' strings is then judged by its tokens */
    int r = launch(&small_lane.parsers[0], err);
    if (r >= 0)
        r = periodic_task_start(&accountant, err);
    if (r < 0)
        error_add_context(err, "cannot start the Python parser");
    return r;
}

void parser_stop(void)
{
    periodic_task_stop(&accountant);
    for (size_t i = 0; i < COUNT_OF(small_lane.parsers); i++) {
        retire(&small_lane.parsers[i]);
        retire(&large_lane.parsers[i]);
    }
}

static struct parser *acquire(struct lane *lane, int64_t deadline)
{
    LOCK(&mutex);
    do {
        for (size_t i = 0; i < lane->width; i++) {
            if (!lane->parsers[i].busy) {
                lane->parsers[i].busy = true;
                return &lane->parsers[i];
            }
        }
    } while (wait_until(&lane->vacancy, &mutex, deadline));
    return NULL;
}

static void release(struct lane *lane, struct parser *parser)
{
    LOCK(&mutex);
    parser->busy = false;
    parser->settles_at = deadline_in_ms(SETTLE_MS);
    (void)pthread_cond_signal(&lane->vacancy);
}

/* A message, either way, is its size as a uint32_t and then its bytes. */
static int send_message(int fd, struct bytes content, int64_t deadline)
{
    uint32_t size = (uint32_t)content.size;
    auto_buffer struct buffer message = {0};
    buffer_add(&message, &size, sizeof size);
    buffer_add(&message, content.data, content.size);
    for (struct bytes rest = buffer_bytes(&message); rest.size;) {
        ssize_t sent = send(fd, rest.data, rest.size, MSG_NOSIGNAL);
        int r = sent >= 0 ? 0 : errno == EAGAIN ? await_fd(fd, POLLOUT, deadline) : -errno;
        if (r < 0)
            return r;
        rest = bytes_after(rest, sent > 0 ? (size_t)sent : 0);
    }
    return 0;
}

static int receive_more(int fd, size_t most, int64_t deadline, struct buffer *out)
{
    int r = await_fd(fd, POLLIN, deadline);
    if (r < 0)
        return r;
    ssize_t received = recv(fd, buffer_reserve(out, most), most, 0);
    if (received <= 0)
        return received == 0 ? -ECONNRESET : errno == EAGAIN ? 0 : -errno;
    buffer_resize(out, out->size + (size_t)received);
    return 0;
}

static int receive_message(int fd, int64_t deadline, struct buffer *out)
{
    auto_buffer struct buffer message = {0};
    uint32_t size = 0;
    while (message.size < sizeof size + size) {
        int r = receive_more(fd, READ_SIZE + size, deadline, &message);
        if (r < 0)
            return r;
        if (message.size >= sizeof size)
            memcpy(&size, message.data, sizeof size);
        if (size > MAX_REPLY_SIZE || message.size > sizeof size + size)
            return -EPROTO;
    }
    buffer_add(out, message.data + sizeof size, size);
    return 0;
}

static int exchange(struct parser *parser, struct bytes source, int64_t deadline,
                    struct buffer *reply)
{
    struct error err;
    int r = parser->companion ? 0 : launch(parser, &err);
    if (r < 0) {
        log_warning("cannot start the Python parser: %s", err.message);
        return r;
    }
    int fd = companion_fd(parser->companion);
    int64_t patience = deadline_in_ms(ANSWER_TIMEOUT_MS);
    if (patience < deadline)
        deadline = patience;
    r = send_message(fd, source, deadline);
    if (r == 0)
        r = receive_message(fd, deadline, reply);

    parser->bytes += source.size;
    if (r < 0 || ++parser->sources == SOURCES_PER_LIFE || parser->bytes > BYTES_PER_LIFE)
        retire(parser);
    return r;
}

int parser_ask(struct bytes source, int64_t deadline, struct buffer *reply)
{
    if (!companion_python())
        return -ENOENT;
    struct lane *lane = source.size <= SMALL_SOURCE_SIZE ? &small_lane : &large_lane;
    struct parser *parser = now_us() < deadline ? acquire(lane, deadline) : NULL;
    if (!parser)
        return -ETIMEDOUT;
    int r = exchange(parser, source, deadline, reply);
    if (r == -EPIPE) /* it died while idle, which says nothing about this source */
        r = exchange(parser, source, deadline, reply);
    release(lane, parser);
    periodic_task_wake(&accountant);
    if (r < 0)
        log_warning("the Python parser gave no answer: %s", strerrordesc_np(-r));
    return r;
}
