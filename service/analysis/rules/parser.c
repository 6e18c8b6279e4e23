#include "analysis/rules/parser.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "analysis/rules/calls.h"
#include "base/alloc.h"
#include "base/assets.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "languages/helper_process.h"

extern const struct asset extractor_assets[];

enum {
    SMALL_SOURCE_SIZE = 16 * 1024,
    MAX_REPLY_SIZE = 8 * MIB,
    MEMORY_MB = 384,
    RESTING_MB = 16,
    SETTLE_MS = 250, /* A parser frees its trees only after it has answered. */
    SOURCE_CPU_LIMIT_US = 5 * 1000 * 1000,
    CHECK_EVERY_MS = 100,
    /* However busy the host is, a parser that gets no CPU time for this many checks has hung. */
    MAX_IDLE_CHECKS = 100,
    /* A parser sees everyone's code, so none is kept for long. */
    SOURCES_PER_LIFE = 50000,
    BYTES_PER_LIFE = 32 * MIB,
    READ_SIZE = 4096,
};

struct parser {
    struct helper_process *helper; /* This is NULL until the parser is needed. */
    clockid_t cpu_clock; /* Its process's CPU clock, which is known once `sources` is above 0. */
    bool busy;
    size_t sources, bytes;
    int64_t settles_at; /* This is 0 once its idle memory has been counted. */
};

/* Large sources queue for a parser of their own, so that they never hold up small ones. */
static struct parser_pool {
    size_t size;
    pthread_cond_t released;
    struct parser parsers[2];
} small_pool = {2, PTHREAD_COND_INITIALIZER}, large_pool = {1, PTHREAD_COND_INITIALIZER};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static int launch(struct parser *parser, struct error *err)
{
    const char *python = helper_process_python();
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
    struct helper_process_spec spec = {argv, files, count + 1, MEMORY_MB, RESTING_MB};
    return helper_process_start(&spec, &parser->helper, err);
}

static void retire(struct parser *parser)
{
    helper_process_stop(TAKE(parser->helper));
    parser->sources = 0;
    parser->bytes = 0;
}

/* Counts an idle parser's memory against the budget, and returns whether to count it again. A busy
 * parser wakes the task when it is done. */
static bool count_memory(struct parser *parser)
{
    LOCK(&mutex);
    if (parser->busy || !parser->helper || !parser->settles_at)
        return false;
    if (parser->settles_at <= now_us())
        parser->settles_at = 0;
    helper_process_account(parser->helper);
    return parser->settles_at != 0;
}

static int64_t count_all_memory(__attribute__((unused)) bool was_woken)
{
    bool again = false;
    for (size_t i = 0; i < COUNT_OF(small_pool.parsers); i++) {
        again |= count_memory(&small_pool.parsers[i]);
        again |= count_memory(&large_pool.parsers[i]);
    }
    return again ? 0 : NEVER;
}

static struct periodic_task memory_counter = PERIODIC_TASK("parsers", count_all_memory, SETTLE_MS);

int parser_start(struct error *err)
{
    if (!helper_process_python())
        return 0; /* Python that other code embeds is then judged by its tokens. */
    int r = launch(&small_pool.parsers[0], err);
    if (r >= 0)
        r = periodic_task_start(&memory_counter, err);
    if (r < 0)
        error_add_context(err, "cannot start the Python parser");
    return r;
}

void parser_stop(void)
{
    periodic_task_stop(&memory_counter);
    for (size_t i = 0; i < COUNT_OF(small_pool.parsers); i++) {
        retire(&small_pool.parsers[i]);
        retire(&large_pool.parsers[i]);
    }
}

static struct parser *acquire(struct parser_pool *pool, int64_t deadline)
{
    LOCK(&mutex);
    do {
        for (size_t i = 0; i < pool->size; i++) {
            if (!pool->parsers[i].busy) {
                pool->parsers[i].busy = true;
                return &pool->parsers[i];
            }
        }
    } while (wait_until(&pool->released, &mutex, deadline));
    return NULL;
}

static void release(struct parser_pool *pool, struct parser *parser)
{
    LOCK(&mutex);
    parser->busy = false;
    parser->settles_at = deadline_in_ms(SETTLE_MS);
    (void)pthread_cond_signal(&pool->released);
}

/* One source and its reply. */
struct exchange {
    int fd;
    clockid_t cpu_clock;
    int64_t cpu_deadline, wall_deadline;
};

/* Waits for the parser's socket for as long as the parser works and has CPU time left. */
static int await_parser(const struct exchange *exchange, short events)
{
    int64_t cpu_before = -1;
    for (int idle_checks = 0;
         idle_checks < MAX_IDLE_CHECKS && now_us() < exchange->wall_deadline;) {
        int r = await_fd(exchange->fd, events, deadline_in_ms(CHECK_EVERY_MS));
        if (r != -ETIMEDOUT)
            return r;
        int64_t cpu = clock_us(exchange->cpu_clock);
        if (cpu > exchange->cpu_deadline)
            return -ETIME;
        idle_checks = cpu == cpu_before ? idle_checks + 1 : 0;
        cpu_before = cpu;
    }
    return -EAGAIN;
}

/* In both directions, a message is its size as a uint32_t and then its bytes. */
static int send_message(const struct exchange *exchange, struct bytes content)
{
    uint32_t size = (uint32_t)content.size;
    auto_buffer struct buffer message = {0};
    buffer_add(&message, &size, sizeof size);
    buffer_add(&message, content.data, content.size);
    for (struct bytes rest = buffer_bytes(&message); rest.size;) {
        ssize_t sent = send(exchange->fd, rest.data, rest.size, MSG_NOSIGNAL);
        int r = sent >= 0 ? 0 : errno == EAGAIN ? await_parser(exchange, POLLOUT) : -errno;
        if (r < 0)
            return r;
        rest = bytes_after(rest, sent > 0 ? (size_t)sent : 0);
    }
    return 0;
}

static int receive_more(const struct exchange *exchange, size_t room, struct buffer *out)
{
    int r = await_parser(exchange, POLLIN);
    if (r < 0)
        return r;
    ssize_t received = recv(exchange->fd, buffer_reserve(out, room), room, 0);
    if (received <= 0)
        return received == 0 ? -ECONNRESET : errno == EAGAIN ? 0 : -errno;
    buffer_resize(out, out->size + (size_t)received);
    return 0;
}

static int receive_message(const struct exchange *exchange, struct buffer *out)
{
    auto_buffer struct buffer message = {0};
    uint32_t size = 0;
    while (message.size < sizeof size + size) {
        int r = receive_more(exchange, READ_SIZE + size, &message);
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

/* Waits for a new parser to start, and finds its CPU clock. The sandbox hides the process's id, so
 * the parser is sent an empty source, and the kernel attaches the id to the reply. */
static int find_cpu_clock(struct parser *parser, int64_t wall_deadline)
{
    /* With no CPU clock yet, only the backstop bounds this exchange. */
    struct exchange exchange = {helper_process_fd(parser->helper), CLOCK_MONOTONIC, NEVER,
                                wall_deadline};
    if (setsockopt(exchange.fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
        return -errno;
    int r = send_message(&exchange, bytes_of(""));
    if (r >= 0)
        r = await_parser(&exchange, POLLIN);
    if (r < 0)
        return r;

    struct ucred sender = {0};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof sender)];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    const struct cmsghdr *header =
        recvmsg(exchange.fd, &message, MSG_PEEK) > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(header), sizeof sender);
    if (!sender.pid || clock_getcpuclockid(sender.pid, &parser->cpu_clock) != 0)
        return -ECONNRESET;
    auto_buffer struct buffer ignored = {0};
    return receive_message(&exchange, &ignored);
}

static int parse_within(const struct parser *parser, struct bytes source,
                        struct time_limits *limits, struct buffer *reply)
{
    int64_t cpu_left = limits->cpu_deadline - clock_us(CLOCK_THREAD_CPUTIME_ID);
    int64_t cpu_start = clock_us(parser->cpu_clock);
    struct exchange exchange = {helper_process_fd(parser->helper), parser->cpu_clock,
                                cpu_start + MIN(cpu_left, SOURCE_CPU_LIMIT_US),
                                limits->wall_deadline};
    int r = send_message(&exchange, source);
    if (r >= 0)
        r = receive_message(&exchange, reply);
    /* A parser that died has no clock left to read. It is charged the most that it could have used,
     * so that one request cannot kill parsers without end. */
    int64_t cpu_end = r == -ECONNRESET ? exchange.cpu_deadline : clock_us(parser->cpu_clock);
    limits->cpu_deadline -= MAX(cpu_end - cpu_start, 0);
    return r;
}

static int ask(struct parser *parser, struct bytes source, struct time_limits *limits,
               struct buffer *reply)
{
    struct error err;
    if (!parser->helper && launch(parser, &err) < 0) {
        log_warning("cannot start the Python parser: %s", err.message);
        return -EAGAIN;
    }
    int r = parser->sources ? 0 : find_cpu_clock(parser, limits->wall_deadline);
    if (r >= 0)
        r = parse_within(parser, source, limits, reply);
    parser->bytes += source.size;
    if (r < 0 || ++parser->sources == SOURCES_PER_LIFE || parser->bytes > BYTES_PER_LIFE)
        retire(parser);
    return r;
}

int parser_ask(struct bytes source, struct time_limits *limits, struct buffer *reply)
{
    if (!helper_process_python())
        return -ENOENT;
    if (clock_us(CLOCK_THREAD_CPUTIME_ID) > limits->cpu_deadline)
        return -ETIME;
    struct parser_pool *pool = source.size <= SMALL_SOURCE_SIZE ? &small_pool : &large_pool;
    struct parser *parser =
        now_us() < limits->wall_deadline ? acquire(pool, limits->wall_deadline) : NULL;
    if (!parser)
        return -EAGAIN;
    int r = ask(parser, source, limits, reply);
    if (r == -EPIPE) /* The parser died while it was idle, which says nothing about this source. */
        r = ask(parser, source, limits, reply);
    release(pool, parser);
    periodic_task_wake(&memory_counter);
    if (r < 0)
        log_warning("the Python parser gave no answer: %s", strerrordesc_np(-r));
    return r;
}
