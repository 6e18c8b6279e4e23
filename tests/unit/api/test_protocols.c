/* What the HTTP layer offers to other protocols, through a made-up one on a real socket. */
#include <fcntl.h>
#include <netinet/in.h>
#include <signal.h>

#include "api/http/routing/route.h"
#include "api/http/server/phase.h"
#include "api/http/server/server.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/io.h"
#include "keys/keys.h"
#include "store/store.h"
#include "unit.h"

static char data_dir[] = "/tmp/cordon-test-XXXXXX";
static _Atomic int uploads_open;

static void render_error(struct request *request, const struct error *err)
{
    struct buffer text = {0};
    buffer_format(&text, "own error: %s", err->message);
    (void)respond_buffer(request, http_status_of(err->kind), "text/plain", &text);
}

static const struct protocol made_up = {.prefix = "/made-up", .render_error = render_error};

static int check_ticket(struct request *request, struct error *err)
{
    return request_header(request, "Ticket") ? 0 : refuse(err, ERROR_UNAUTHORIZED, "no ticket");
}

static void close_upload(void *count)
{
    free(count);
    uploads_open--;
}

static int open_upload(struct request *request, struct error *err)
{
    (void)err;
    uploads_open++;
    request_attach(request, NEW(size_t), close_upload);
    return 0;
}

static int count_piece(struct request *request, struct bytes piece, struct error *err)
{
    *(size_t *)request->state += piece.size;
    return bytes_contain(piece, "!") ? refuse(err, ERROR_TOO_LARGE, "full") : 0;
}

static int finish_upload(struct request *request, struct error *err)
{
    (void)err;
    respond_header(request, "X-Path", request_capture(request, "path"));
    return respond_json(request, 201, json_integer((json_int_t) * (size_t *)request->state));
}

static int fail_late(struct request *request, struct error *err)
{
    respond_header(request, "X-Dropped", "1");
    (void)respond_empty(request, 204);
    return refuse(err, ERROR_INTERNAL, "a secret of the host");
}

static int answer_empty(struct request *request, struct error *err)
{
    (void)err;
    return respond_empty(request, 204);
}

static const struct route routes[] = {
    {"PUT", "/made-up/files/{path...}", ACCESS_CUSTOM, finish_upload, .authenticate = check_ticket,
     .begin = open_upload, .receive = count_piece},
    {"GET", "/made-up/things/{name}", ACCESS_PUBLIC, answer_empty},
    {"GET", "/made-up/things/broken", ACCESS_PUBLIC, fail_late},
};
ROUTES(routes, made_up);

/* Sends "METHOD PATH", header lines and a body, and returns the whole answer. */
static char *ask(const char *target, const char *headers, struct bytes body)
{
    const struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_addr.s_addr = htonl(INADDR_LOOPBACK),
        .sin_port = htons((uint16_t)strtol(strrchr(server_url(), ':') + 1, NULL, 10)),
    };
    auto_close int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    auto_free char *head =
        xformat("%s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n%s\r\n", target, headers);
    assert_int_equal(write_all(fd, bytes_of(head)), 0);
    assert_int_equal(write_all(fd, body), 0);
    struct buffer answer = {0};
    assert_int_equal(read_all(fd, MIB, &answer), 0);
    return buffer_take(&answer);
}

static void expect(const char *target, const char *headers, const char *body, const char *part)
{
    auto_free char *answer = ask(target, headers, bytes_of(body));
    if (!strstr(answer, part))
        fail_msg("%s was answered without \"%s\":\n%s", target, part, answer);
}

TEST(the_dispatchers_refusals_are_the_protocols_own)
{
    expect("GET /made-up/nothing", "", "", "own error: There is no route");
    expect("POST /made-up/things/a", "", "", "own error: This route takes GET");
    expect("PUT /made-up/files/a", "", "", "own error: no ticket");
    expect("GET /made-up/things/a", "Origin: https://evil.example\r\n", "", "own error: Pages");
    expect("GET /made-up/things/a", "Content-Length: 99999999\r\n", "", "own error: The body");
    expect("GET /made-upper", "", "", "application/problem+json");
}

TEST(unknown_parameters_are_ignored)
{
    expect("GET /made-up/things/a?anything=1", "", "", "HTTP/1.1 204");
}

TEST(a_failure_drops_the_answer_and_hides_its_cause)
{
    auto_free char *answer = ask("GET /made-up/things/broken", "", bytes_of(""));
    assert_non_null(strstr(answer, "HTTP/1.1 500"));
    assert_null(strstr(answer, "X-Dropped"));
    assert_null(strstr(answer, "secret"));
}

TEST(a_sink_takes_more_than_the_cap)
{
    auto_free char *body = xcalloc(40000000, 1);
    auto_free char *answer =
        ask("PUT /made-up/files/a/b%20c", "Ticket: 1\r\nContent-Length: 40000000\r\n",
            (struct bytes){body, 40000000});
    assert_non_null(strstr(answer, "X-Path: a/b c\r\n"));
    assert_non_null(strstr(answer, "\r\n\r\n40000000"));
}

TEST(a_sink_takes_chunks_and_can_refuse_one)
{
    static const char headers[] = "Ticket: 1\r\nTransfer-Encoding: chunked\r\n";
    expect("PUT /made-up/files/a", headers, "2\r\nab\r\n3\r\ncde\r\n0\r\n\r\n", "\r\n\r\n5");
    expect("PUT /made-up/files/a", headers, "1\r\n!\r\n3\r\ncde\r\n0\r\n\r\n", "own error: full");
}

TEST(a_header_cannot_be_split)
{
    auto_free char *answer =
        ask("PUT /made-up/files/a%0D%0AX-Evil:1", "Ticket: 1\r\n", bytes_of(""));
    assert_non_null(strstr(answer, "HTTP/1.1 201"));
    assert_null(strstr(answer, "X-Evil"));
}

TEST(stopping_leaves_nothing_held)
{
    server_stop();
    assert_int_equal(uploads_open, 0);
    assert_int_equal(body_budget.used, 0);
}

static int start_server(void **state)
{
    (void)state;
    (void)signal(SIGPIPE, SIG_IGN);
    config.listen = "127.0.0.1:0";
    config.max_connections = 16;
    config.client_timeout_ms = 60000;
    body_budget.capacity = MIB;
    phase_enter(PHASE_SERVING);
    config.data_dir = mkdtemp(data_dir);
    struct error err;
    return store_open(STORE_SERVE, &err) < 0 || keys_start(&err) < 0 ? -1 : server_start(&err);
}

static int close_store(void **state)
{
    (void)state;
    keys_stop();
    store_close();
    return remove_tree_at(AT_FDCWD, data_dir);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_dispatchers_refusals_are_the_protocols_own),
        cmocka_unit_test(unknown_parameters_are_ignored),
        cmocka_unit_test(a_failure_drops_the_answer_and_hides_its_cause),
        cmocka_unit_test(a_sink_takes_more_than_the_cap),
        cmocka_unit_test(a_sink_takes_chunks_and_can_refuse_one),
        cmocka_unit_test(a_header_cannot_be_split),
        cmocka_unit_test(stopping_leaves_nothing_held),
    };
    return cmocka_run_group_tests(tests, start_server, close_store);
}
