#include "exec/tool_server.h"

#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/text.h"
#include "base/wire.h"
#include "sandbox/layout.h"

enum {
    CHUNK_BYTES = 65536,
    MAX_ARGUMENT_BYTES = 4 << 20,
    MAX_MESSAGE_BYTES = MAX_ARGUMENT_BYTES + 256,
    MAX_ARGUMENT_VALUES = 100000,
    /* A message is not read while it might take a job's open calls past this much memory. The
     * largest fits beside many small ones, so a stream of those cannot keep it waiting. */
    MAX_HELD_BYTES = 24 << 20,
    /* These two bound the work that one job can cause, since no limit of the job's counts it. */
    MAX_TOTAL_BYTES = 256 << 20,
    MAX_CONNECTIONS = 2 * MAX_TOOL_CALLS,
    /* Calls that ask to be gathered are shown after this long a silence, or at the latest time. */
    GATHER_SILENCE_US = 1000,
    MAX_GATHER_US = 20000,
};

enum { WORKER_CHECK_MS = 5 };
enum { EVENT_LISTENER = MAX_OPEN_TOOL_CALLS, EVENT_ANSWERS };

#define TOO_LARGE                                                                               \
    "the arguments of a call may have at most 4 MiB of JSON, 100,000 keys and values, and 100 " \
    "levels"

enum stage {
    STAGE_FREE,
    STAGE_READING_SIZE,
    STAGE_AWAITING_ROOM,
    STAGE_READING,
    STAGE_GATHERED, /* Its call is yet to be shown. */
    STAGE_SHOWN,
    STAGE_ANSWERING,
};

struct connection {
    enum stage stage;
    int socket;
    struct buffer message, answer;
    size_t size, received, sent; /* The size is that of the whole message. */
    size_t held_bytes;
    struct tool_call call;
};

struct tool_server {
    const struct tool_runner *runner;
    int listener;
    struct connection connections[MAX_OPEN_TOOL_CALLS];
    size_t held_bytes, total_bytes;
    int64_t accepted, last_number;

    /* These are the connections in STAGE_GATHERED, in the order in which their calls came. */
    struct connection *gathered[MAX_OPEN_TOOL_CALLS];
    size_t gathered_count;
    int64_t gathering_since, show_at;

    size_t shown_count;
    bool awaits_worker; /* The program can go on, but no worker was free. */
    bool has_answers;   /* They are not taken until it has one. */
    struct tool_wait wait;
    int64_t counted_until;
};

/* Messages */

struct buffer tool_answer(bool is_ok, struct bytes text)
{
    auto_buffer struct buffer fields = {0};
    wire_add_text(&fields, is_ok ? "ok" : "refused");
    wire_add(&fields, text);
    struct buffer answer = {0};
    wire_add(&answer, buffer_bytes(&fields));
    budget_take(&body_budget, (int64_t)answer.size);
    return answer;
}

void tool_answer_free(struct buffer *answer)
{
    budget_give(&body_budget, (int64_t)answer->size);
    buffer_free(answer);
}

static const char *name_of(const json_t *definitions, size_t index)
{
    return json_text_member(json_array_get(definitions, index), "name");
}

void tools_add_variable(const json_t *definitions, struct strings *env)
{
    auto_buffer struct buffer names = {0};
    for (size_t i = 0; i < json_array_size(definitions); i++)
        buffer_format(&names, "%s%s", i ? "," : "", name_of(definitions, i));
    if (names.size)
        variables_set(env, TOOLS_VARIABLE, names.data);
}

static int parse_arguments(struct bytes text, struct tool_call *call, struct error *err)
{
    int64_t memory_bytes = 0;
    if (text.size > MAX_ARGUMENT_BYTES || json_text_measure(text, &memory_bytes, err) < 0 ||
        memory_bytes - (int64_t)text.size > (int64_t)MAX_ARGUMENT_VALUES * JSON_NODE_BYTES)
        return refuse(err, ERROR_TOO_LARGE, TOO_LARGE);
    json_error_t fault;
    json_auto_t *arguments =
        json_loadb(text.data, text.size, JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (!arguments)
        return refuse(err, ERROR_INVALID_JSON, "the arguments cannot be sent: %s", fault.text);
    if (!json_is_object(arguments))
        return refuse(err, ERROR_INVALID_JSON, "the arguments must be one object");
    call->arguments = TAKE(arguments);
    call->memory_bytes = (size_t)memory_bytes;
    return 0;
}

int tool_message_parse(const json_t *definitions, struct bytes bytes, struct tool_message *ret,
                       struct error *err)
{
    struct wire_reader fields = {wire_read(&(struct wire_reader){bytes})};
    const char *kind = wire_read_text(&fields);
    if (!strcmp(kind, "describe")) {
        *ret = (struct tool_message){0};
        return 0;
    }
    struct bytes name = wire_read(&fields), arguments = wire_read(&fields);
    struct tool_message message = {.is_call = true, .gathers = wire_read_integer(&fields) != 0};
    if (fields.broken || strcmp(kind, "call") != 0)
        return refuse(err, ERROR_INVALID_REQUEST, "the message is malformed");
    for (size_t i = 0; i < json_array_size(definitions) && !message.call.name; i++)
        if (bytes_equal(name, bytes_of(name_of(definitions, i))))
            message.call.name = name_of(definitions, i);
    if (!message.call.name)
        return refuse(err, ERROR_NOT_FOUND, "this job has no tool \"%.100s\"", name.data);
    int r = parse_arguments(arguments, &message.call, err);
    if (r >= 0)
        *ret = message;
    return r;
}

/* Connections */

static void hold(struct tool_server *server, struct connection *connection, size_t bytes)
{
    server->held_bytes = server->held_bytes - connection->held_bytes + bytes;
    connection->held_bytes = bytes;
}

static void forget_gathered(struct tool_server *server, const struct connection *connection)
{
    size_t kept = 0;
    for (size_t i = 0; i < server->gathered_count; i++)
        if (server->gathered[i] != connection)
            server->gathered[kept++] = server->gathered[i];
    server->gathered_count = kept;
}

static void hang_up(struct tool_server *server, struct connection *connection)
{
    if (connection->stage == STAGE_GATHERED)
        forget_gathered(server, connection);
    if (connection->stage == STAGE_SHOWN) {
        server->runner->abandon(server->runner->context, connection->call.number);
        server->awaits_worker |= --server->shown_count == 0;
    }
    hold(server, connection, 0);
    close_fd(&connection->socket);
    buffer_free(&connection->message);
    tool_answer_free(&connection->answer);
    json_decref(connection->call.arguments);
    *connection = (struct connection){.socket = -1};
}

static void send_answer(struct tool_server *server, struct connection *connection)
{
    connection->stage = STAGE_ANSWERING;
    struct bytes rest = bytes_after(buffer_bytes(&connection->answer), connection->sent);
    ssize_t sent = send(connection->socket, rest.data, rest.size, MSG_NOSIGNAL);
    if (sent < 0 ? errno != EAGAIN : (size_t)sent == rest.size)
        hang_up(server, connection);
    else if (sent > 0)
        connection->sent += (size_t)sent;
}

static void gather(struct tool_server *server, struct connection *connection,
                   const struct tool_message *message)
{
    int64_t now = now_us();
    if (!server->gathered_count)
        server->gathering_since = now;
    server->show_at = MIN(now + (message->gathers ? GATHER_SILENCE_US : 0),
                          server->gathering_since + MAX_GATHER_US);
    server->gathered[server->gathered_count++] = connection;
    connection->stage = STAGE_GATHERED;
    connection->call = message->call;
    hold(server, connection, message->call.memory_bytes);
}

static int check_bounds(const struct tool_server *server, const struct connection *connection,
                        struct error *err)
{
    if (connection->size > MAX_MESSAGE_BYTES)
        return refuse(err, ERROR_TOO_LARGE, TOO_LARGE);
    if (server->total_bytes > MAX_TOTAL_BYTES)
        return refuse(err, ERROR_TOO_LARGE, "a job's calls may have at most %d MiB of arguments",
                      MAX_TOTAL_BYTES >> 20);
    if (server->last_number + (int64_t)server->gathered_count >= MAX_TOOL_CALLS)
        return refuse(err, ERROR_TOO_LARGE, "a job may make at most %d calls", MAX_TOOL_CALLS);
    return 0;
}

static void handle_message(struct tool_server *server, struct connection *connection)
{
    const json_t *definitions = server->runner->definitions;
    struct tool_message message = {0};
    struct error err;
    server->total_bytes += connection->message.size;
    int r = check_bounds(server, connection, &err);
    if (r >= 0)
        r = tool_message_parse(definitions, buffer_bytes(&connection->message), &message, &err);
    buffer_free(&connection->message);
    if (message.is_call) {
        gather(server, connection, &message);
        return;
    }
    auto_buffer struct buffer text = {0};
    if (r < 0)
        utf8_repair(&text, bytes_of(err.message));
    else
        json_add_to(&text, definitions, JSON_EXACT);
    server->total_bytes += text.size;
    hold(server, connection, text.size);
    connection->answer = tool_answer(r >= 0, buffer_bytes(&text));
    send_answer(server, connection);
}

/* Reads once, up to byte `end` of the message. Returns true if that has been reached. A message
 * that is too large is read and dropped, so that its sender goes on to read the refusal. */
static bool receive(struct tool_server *server, struct connection *connection, size_t end)
{
    char chunk[CHUNK_BYTES];
    ssize_t got = read(connection->socket, chunk, MIN(end - connection->received, sizeof chunk));
    if (got <= 0) {
        if (!got || errno != EAGAIN)
            hang_up(server, connection);
        return false;
    }
    if (connection->size <= MAX_MESSAGE_BYTES)
        buffer_add(&connection->message, chunk, (size_t)got);
    connection->received += (size_t)got;
    return connection->received == end;
}

/* Until a message has been measured, it is taken to be as dense as JSON can be. */
static bool take_room(struct tool_server *server, struct connection *connection)
{
    size_t size = connection->size > MAX_MESSAGE_BYTES ? 0 : connection->size;
    size_t most = size + MIN(size, MAX_ARGUMENT_VALUES) * JSON_NODE_BYTES;
    if (server->held_bytes && server->held_bytes + most > MAX_HELD_BYTES)
        return false;
    hold(server, connection, most);
    return true;
}

static void read_message(struct tool_server *server, struct connection *connection)
{
    if (connection->stage == STAGE_READING_SIZE && receive(server, connection, sizeof(uint32_t))) {
        connection->size = wire_field_size(buffer_bytes(&connection->message));
        connection->stage = STAGE_AWAITING_ROOM;
    }
    if (connection->stage == STAGE_AWAITING_ROOM && take_room(server, connection))
        connection->stage = STAGE_READING;
    if (connection->stage == STAGE_READING && receive(server, connection, connection->size))
        handle_message(server, connection);
}

#define FOR_EACH_CONNECTION(connection, server)                    \
    for (struct connection * (connection) = (server)->connections; \
         (connection) < (server)->connections + MAX_OPEN_TOOL_CALLS; (connection)++)

static void accept_connections(struct tool_server *server)
{
    FOR_EACH_CONNECTION(connection, server)
    {
        if (connection->stage != STAGE_FREE)
            continue;
        connection->socket = accept4(server->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (connection->socket < 0)
            return;
        connection->stage = STAGE_READING_SIZE;
        read_message(server, connection);
        if (++server->accepted == MAX_CONNECTIONS)
            close_fd(&server->listener);
    }
}

static void take_answers(struct tool_server *server)
{
    const struct tool_runner *runner = server->runner;
    server->has_answers |= eventfd_read(runner->answer_fd, &(eventfd_t){0}) == 0;
    /* Giving a call up is no answer, or a program that retries would outlast its caller for ever.
     */
    if (server->has_answers)
        server->wait.unanswered_us = 0;
    server->awaits_worker = !runner->reclaim_worker(runner->context);
    if (server->awaits_worker)
        return;
    server->has_answers = false;
    FOR_EACH_CONNECTION(connection, server)
    {
        if (connection->stage != STAGE_SHOWN ||
            !runner->take_answer(runner->context, connection->call.number, &connection->answer))
            continue;
        server->shown_count--;
        send_answer(server, connection);
    }
    if (server->shown_count)
        runner->lend_worker(runner->context);
}

/* The server */

int tool_server_open(struct sandbox *sandbox, const struct tool_runner *runner,
                     struct tool_server **ret, struct error *err)
{
    if (!runner)
        return 0;
    int listener = sandbox_listen_for_tools(sandbox, err);
    if (listener < 0)
        return listener;
    struct tool_server *server = NEW(struct tool_server);
    server->runner = runner;
    server->listener = listener;
    FOR_EACH_CONNECTION(connection, server)
    {
        connection->socket = -1;
    }
    *ret = server;
    return 0;
}

void tool_server_stop(struct tool_server *server)
{
    close_fd(&server->listener);
    FOR_EACH_CONNECTION(connection, server)
    {
        hang_up(server, connection);
    }
}

void tool_server_free(struct tool_server **server)
{
    if (*server)
        tool_server_stop(*server);
    free(TAKE(*server));
}

int64_t tool_server_events(const struct tool_server *server,
                           struct pollfd events[TOOL_SERVER_EVENTS])
{
    /* In the other stages, only a hang-up is of interest, and that is always reported. */
    static const short wanted[] = {
        [STAGE_READING_SIZE] = POLLIN, [STAGE_READING] = POLLIN, [STAGE_ANSWERING] = POLLOUT};
    bool has_place = false;
    for (size_t i = 0; i < MAX_OPEN_TOOL_CALLS; i++) {
        const struct connection *connection = &server->connections[i];
        events[i] = (struct pollfd){connection->socket, wanted[connection->stage]};
        has_place |= connection->stage == STAGE_FREE;
    }
    events[EVENT_LISTENER] = (struct pollfd){has_place ? server->listener : -1, POLLIN};
    events[EVENT_ANSWERS] = (struct pollfd){server->runner->answer_fd, POLLIN};
    int64_t check_at = server->awaits_worker ? deadline_in_ms(WORKER_CHECK_MS) : NEVER;
    return server->gathered_count ? MIN(server->show_at, check_at) : check_at;
}

static void count_wait(struct tool_server *server)
{
    int64_t now = now_us(), waited = server->shown_count ? now - server->counted_until : 0;
    server->wait.total_us += waited;
    server->wait.unanswered_us += waited;
    server->counted_until = now;
}

bool tool_server_serve(struct tool_server *server, const struct pollfd events[TOOL_SERVER_EVENTS])
{
    count_wait(server);
    FOR_EACH_CONNECTION(connection, server)
    {
        if (!events[connection - server->connections].revents)
            continue;
        if (connection->stage == STAGE_READING_SIZE || connection->stage == STAGE_READING)
            read_message(server, connection);
        else if (connection->stage == STAGE_ANSWERING)
            send_answer(server, connection);
        else
            hang_up(server, connection);
    }
    if (events[EVENT_ANSWERS].revents || server->awaits_worker)
        take_answers(server);
    FOR_EACH_CONNECTION(connection, server)
    {
        if (connection->stage == STAGE_AWAITING_ROOM)
            read_message(server, connection);
    }
    if (events[EVENT_LISTENER].revents)
        accept_connections(server);
    return server->gathered_count && now_us() >= server->show_at;
}

void tool_server_show_calls(struct tool_server *server)
{
    count_wait(server);
    struct tool_call calls[MAX_OPEN_TOOL_CALLS];
    for (size_t i = 0; i < server->gathered_count; i++) {
        struct connection *connection = server->gathered[i];
        connection->stage = STAGE_SHOWN;
        connection->call.number = ++server->last_number;
        calls[i] = connection->call;
    }
    if (!server->awaits_worker)
        server->runner->lend_worker(server->runner->context);
    server->runner->begin(server->runner->context, calls, server->gathered_count);
    server->shown_count += server->gathered_count;
    server->gathered_count = 0;
}

struct tool_wait tool_server_wait(const struct tool_server *server)
{
    struct tool_wait wait = server->wait;
    wait.is_waiting = server->shown_count > 0;
    return wait;
}
