/* Whole HTTP requests, through the real router and routes of every protocol: paths, queries,
 * headers, MCP, E2B, Dify, SandboxFusion, batches and multipart. The linker closes each door behind
 * which something would be kept or run. */
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <sys/param.h>

#include "analysis/analysis.h"
#include "api/compat/e2b/commands.h"
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/multipart.h"
#include "api/compat/e2b/paths.h"
#include "api/http/routing/access.h"
#include "api/http/server/connections.h"
#include "api/http/server/exchange.h"
#include "api/http/server/phase.h"
#include "base/budget.h"
#include "base/io.h"
#include "environments/environments.h"
#include "fuzz.h"
#include "jobs/lifecycle.h"
#include "keys/keys.h"
#include "sessions/registry.h"
#include "store/store.h"

/* Declares what --wrap=NAME puts in the place of NAME. */
#define REPLACED(name) __typeof__(name) replaced_##name __asm__("__wrap_" #name)

REPLACED(analysis_judge);
REPLACED(environments_put);
REPLACED(lifecycle_admit);
REPLACED(language_is_installed);
REPLACED(posix_spawn);
REPLACED(registry_check_room);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter) */
int replaced_analysis_judge(const struct analysis_request *request, json_t **ret, struct error *err)
{
    return refuse(err, ERROR_BUSY, "nothing is judged here");
}

int replaced_environments_put(const char *name, json_t *packages, json_t **ret, struct error *err)
{
    return refuse(err, ERROR_BUSY, "nothing is built here");
}

int replaced_lifecycle_admit(struct job *const *jobs, size_t count, const struct claim *claim,
                             struct error *err)
{
    return refuse(err, ERROR_BUSY, "nothing is run here");
}

int replaced_registry_check_room(const struct caller *caller, size_t count, struct error *err)
{
    return refuse(err, ERROR_BUSY, "no session is made here");
}

bool replaced_language_is_installed(const struct language *language)
{
    return language != language_find("c");
}

/* A door was left open. */
int replaced_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const env[])
{
    abort();
}
/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
#pragma GCC diagnostic pop

/* The routes of an E2B sandbox need a live one, so their parsers get routes of their own. */

struct received {
    size_t files, bytes;
};

static int count_file(void *received, __attribute__((unused)) const char *filename,
                      __attribute__((unused)) struct error *err)
{
    ((struct received *)received)->files++;
    return 0;
}

static int count_content(void *context, struct bytes piece,
                         __attribute__((unused)) struct error *err)
{
    struct received *received = context;
    must(received->files && piece.size);
    free(xmemdup(piece.data, piece.size)); /* so that the sanitizer looks at all of it */
    received->bytes += piece.size;
    return 0;
}

static int post_files(struct request *request, struct error *err)
{
    struct received received = {0};
    struct multipart *multipart = NULL;
    int r = multipart_open(request, (struct multipart_reader){count_file, count_content, &received},
                           &multipart, err);
    for (struct bytes rest = buffer_bytes(&request->body); r >= 0 && rest.size;) {
        struct bytes piece = {rest.data, MIN(rest.size, piece_size_for(request->body.size))};
        r = multipart_add(multipart, piece, err);
        rest = bytes_after(rest, piece.size);
    }
    if (r >= 0)
        r = multipart_finish(multipart, err);
    multipart_free(multipart);
    must(received.bytes <= request->body.size && (r < 0 || received.files));
    return r < 0 ? r : respond_empty(request, 204);
}

static int post_command(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    auto_buffer struct buffer code = {0};
    auto_free char *directory = NULL;
    int r = connect_read_message(request, &message, err);
    struct fields process = {json_member(message, "process"), "process"};
    if (r >= 0)
        r = e2b_read_path("/home/user", process, "cwd", &directory, err);
    if (r >= 0)
        r = e2b_command_code(process, &code, err);
    return r < 0 ? r : respond_json(request, 200, json_pack("[s, s]", directory, code.data));
}

static int get_keyless(struct request *request, struct error *err)
{
    int r = origins_guard_keyless(request, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"POST", "/fuzz/files", ACCESS_PUBLIC, post_files},
    {"POST", "/fuzz/command", ACCESS_PUBLIC, post_command},
    {"GET", "/fuzz/keyless", ACCESS_PUBLIC, get_keyless},
};
ROUTES(routes, e2b_process_protocol);

/* The server of server.c has a thread for each connection, and a port. This one has neither. */

static const struct sockaddr_in peer = {.sin_family = AF_INET};
static char data_dir[] = "/tmp/cordon-fuzz-XXXXXX";

static void track_connection(__attribute__((unused)) void *unused, struct MHD_Connection *transport,
                             void **connection, enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_CLOSED)
        connection_close(*connection);
    else
        *connection = connection_open(
            MHD_get_connection_info(transport, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            (const struct sockaddr *)&peer);
}

static size_t leave_encoded(__attribute__((unused)) void *unused,
                            __attribute__((unused)) struct MHD_Connection *transport, char *text)
{
    return strlen(text);
}

static void check_answer(const struct request *request)
{
    const struct answer *answer = &request->answer;
    must(!request->refused || request->refusal.kind != ERROR_INTERNAL);
    if (answer->kind == ANSWER_BYTES && answer->media_type &&
        bytes_end_with(bytes_of(answer->media_type), "json") &&
        !bytes_contain(bytes_of(answer->media_type), "connect"))
        must_be_json(answer->unsent);
}

static void complete(void *unused, struct MHD_Connection *transport, void **request,
                     enum MHD_RequestTerminationCode how)
{
    if (*request)
        check_answer(*request);
    exchange_complete(unused, transport, request, how);
}

static void stop_layers(void)
{
    keys_stop();
    store_close();
    (void)remove_tree_at(AT_FDCWD, data_dir);
}

static struct MHD_Daemon *start_service(void)
{
    char *words[] = {"--data-dir", mkdtemp(data_dir), "--cors-origin", "https://app.example"};
    struct error err;
    (void)signal(SIGPIPE, SIG_IGN);
    must(flags_parse(config_flags, COUNT_OF(words), words, NULL, &err) >= 0 &&
         config_complete(&err) >= 0);
    config.api_key = "fuzz-fuzz-fuzz-fuzz"; /* as in seeds.py */
    must(store_open(STORE_SERVE, &err) >= 0 && keys_start(&err) >= 0 && !atexit(stop_layers));
    phase_enter(PHASE_SERVING);
    /* clang-format off */
    return MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, exchange_advance, NULL,
        MHD_OPTION_NOTIFY_CONNECTION, track_connection, NULL,
        MHD_OPTION_NOTIFY_COMPLETED, complete, NULL,
        MHD_OPTION_UNESCAPE_CALLBACK, leave_encoded, NULL,
        MHD_OPTION_END);
    /* clang-format on */
}

/* Few changes of a body would keep its length right. */
static void add_with_length(struct buffer *out, struct bytes input)
{
    const char *end = memmem(input.data, input.size, "\r\n\r\n", 4);
    struct bytes head = {input.data, end ? (size_t)(end - input.data) : input.size};
    buffer_add(out, head.data, head.size);
    if (end && !bytes_contain(head, "Content-Length") && !bytes_contain(head, "chunked"))
        buffer_format(out, "\r\nContent-Length: %zu", input.size - head.size - 4);
    buffer_add(out, input.data + head.size, input.size - head.size);
}

static bool is_still_open(int client)
{
    char scrap[1 << 16];
    ssize_t got = recv(client, scrap, sizeof scrap, 0);
    return got > 0 || (got < 0 && errno == EAGAIN);
}

FUZZ(input)
{
    static struct MHD_Daemon *server;
    server = server ? server : start_service();
    auto_buffer struct buffer sent = {0};
    add_with_length(&sent, input);

    int ends[2];
    must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    auto_close int client = ends[0];
    must(write_all(client, buffer_bytes(&sent)) == 0 && shutdown(client, SHUT_WR) == 0);
    must(MHD_add_connection(server, ends[1], (const struct sockaddr *)&peer, sizeof peer) ==
         MHD_YES);
    do
        (void)MHD_run(server);
    while (is_still_open(client) ||
           MHD_get_daemon_info(server, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)->num_connections);
    must(body_budget.used == 0);
}
