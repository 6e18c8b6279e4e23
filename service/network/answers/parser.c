/* The answer parser: a confined process that forks once for each HTTP answer. So whatever an answer
 * could do to libcurl, it does to a process that holds that one connection and nothing else.
 *
 * libcurl serves only as a parser. It is made to send one request to a Unix socket of our own, and
 * is left waiting for the answer. Each fork puts a server's socket in place of its own, and lets it
 * carry on. The real request is written by the service. */
#include <curl/curl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/wire.h"
#include "network/answers/protocol.h"
#include "network/confinement.h"
#include "network/gateway/http_headers.h"
#include "sandbox/protocol.h"

struct parser {
    CURLM *multi;
    CURL *easy;
    int curls_socket, link;
    struct strings headers;
    size_t head_size;
    bool has_status_line, has_head;
};

/* Parsing one answer */

static void send_packet(const struct parser *parser, enum answer_packet type, struct bytes content)
{
    char first = (char)type;
    struct iovec parts[] = {{&first, 1}, {(void *)content.data, content.size}};
    struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    if (TEMP_FAILURE_RETRY(sendmsg(parser->link, &packet, MSG_NOSIGNAL)) < 0)
        _exit(EXIT_SUCCESS);
}

__attribute__((noreturn)) static void give_up(const struct parser *parser, enum answer_fault fault)
{
    send_packet(parser, PACKET_BROKEN, (struct bytes){&(char){(char)fault}, 1});
    _exit(EXIT_SUCCESS);
}

static void end_head(struct parser *parser)
{
    long status = 0;
    (void)curl_easy_getinfo(parser->easy, CURLINFO_RESPONSE_CODE, &status);
    parser->has_status_line = false;
    /* After any other 1xx, the real answer is still to come. What follows a 101 is its body. */
    parser->has_head = status >= 200 || status == 101;
    if (parser->has_head) {
        auto_buffer struct buffer head = {0};
        wire_add_integer(&head, status);
        wire_add_strings(&head, &parser->headers);
        send_packet(parser, PACKET_HEAD, buffer_bytes(&head));
    }
    strings_free(&parser->headers);
}

static size_t on_head_line(char *data, __attribute__((unused)) size_t one, size_t size,
                           void *argument)
{
    struct parser *parser = argument;
    if (parser->has_head) /* Trailers are dropped. */
        return size;
    if ((parser->head_size += size) > ANSWER_HEAD_MAX_BYTES)
        give_up(parser, FAULT_LONG_HEAD);
    if (!parser->has_status_line)
        parser->has_status_line = true;
    else if (*data == '\r' || *data == '\n')
        end_head(parser);
    else
        headers_add_line(&parser->headers, (struct bytes){data, size});
    return size;
}

static size_t on_body(char *data, __attribute__((unused)) size_t one, size_t size, void *argument)
{
    for (size_t sent = 0, part; sent < size; sent += part) {
        part = MIN(size - sent, ANSWER_PACKET_BYTES - 1);
        send_packet(argument, PACKET_BODY, (struct bytes){data + sent, part});
    }
    return size;
}

static CURLcode perform(const struct parser *parser)
{
    enum { WAIT_MS = 3600 * 1000 };
    for (int running = 1;;) {
        if (curl_multi_perform(parser->multi, &running) != CURLM_OK || !running)
            break;
        struct curl_waitfd link = {parser->link, CURL_WAIT_POLLIN};
        if (curl_multi_poll(parser->multi, &link, 1, WAIT_MS, NULL) != CURLM_OK || link.revents)
            _exit(EXIT_SUCCESS);
    }
    const CURLMsg *end = curl_multi_info_read(parser->multi, &(int){0});
    return end ? end->data.result : CURLE_FAILED_INIT;
}

__attribute__((noreturn)) static void parse_answer(struct parser *parser, const struct fds *fds)
{
    parser->link = fds->of[PARSER_LINK];
    if (close(PARSER_CONTROL_FD) < 0 || setrlimit(RLIMIT_NPROC, &(struct rlimit){0, 0}) < 0 ||
        dup2(fds->of[PARSER_SERVER], parser->curls_socket) < 0)
        _exit(EXIT_FAILURE);
    CURLcode code = perform(parser);
    if (code == CURLE_OK && parser->has_head) {
        send_packet(parser, PACKET_END, bytes_of(""));
        _exit(EXIT_SUCCESS);
    }
    bool said_nothing =
        !parser->head_size && (code == CURLE_GOT_NOTHING || code == CURLE_RECV_ERROR);
    give_up(parser, said_nothing ? FAULT_NO_ANSWER : FAULT_NOT_HTTP);
}

/* Starting. Each step returns a negative number, with errno set, if it fails. */

static int note_socket(void *parser, curl_socket_t fd, __attribute__((unused)) curlsocktype purpose)
{
    ((struct parser *)parser)->curls_socket = fd;
    return CURL_SOCKOPT_OK;
}

/* Returns a listener with an abstract name that the kernel chooses. Nothing is ever accepted. */
static int listen_for_curl(struct sockaddr_un *address)
{
    struct sockaddr *name = (struct sockaddr *)address;
    auto_close int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    if (fd < 0 || bind(fd, name, sizeof address->sun_family) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, name, &(socklen_t){sizeof *address}) < 0)
        return -1;
    return take_fd(&fd);
}

static int prepare_curl(struct parser *parser)
{
    enum { MAX_ROUNDS = 1000, ROUND_MS = 10 };
    /* Newer versions of curl refuse a 101 unless the request asked for one. */
    static struct curl_slist upgrade = {"Upgrade: websocket", NULL};
    struct sockaddr_un address = {AF_UNIX};
    auto_close int listener = listen_for_curl(&address);
    if (listener < 0)
        return -1;
    errno = EIO;
    if (curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK || !(parser->multi = curl_multi_init()) ||
        !(parser->easy = curl_easy_init()))
        return -1;
    CURL *easy = parser->easy;
    (void)curl_easy_setopt(easy, CURLOPT_ABSTRACT_UNIX_SOCKET, address.sun_path + 1);
    (void)curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, note_socket);
    (void)curl_easy_setopt(easy, CURLOPT_SOCKOPTDATA, parser);
    (void)curl_easy_setopt(easy, CURLOPT_URL, "http://server/");
    (void)curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    (void)curl_easy_setopt(easy, CURLOPT_HTTPHEADER, &upgrade);
    (void)curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)ANSWER_PACKET_BYTES - 1);
    (void)curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_head_line);
    (void)curl_easy_setopt(easy, CURLOPT_HEADERDATA, parser);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_body);
    (void)curl_easy_setopt(easy, CURLOPT_WRITEDATA, parser);
    (void)curl_multi_add_handle(parser->multi, easy);
    for (int round = 0, running = 1; running && round < MAX_ROUNDS; round++) {
        (void)curl_multi_perform(parser->multi, &running);
        long sent = 0;
        (void)curl_easy_getinfo(easy, CURLINFO_REQUEST_SIZE, &sent);
        if (running && sent)
            return 0;
        (void)curl_multi_poll(parser->multi, NULL, 0, ROUND_MS, NULL);
    }
    errno = EIO;
    return -1;
}

static int drop_privileges(uid_t uid, gid_t gid)
{
    if ((geteuid() == 0 && confinement_switch_user(uid, gid) < 0) ||
        confinement_drop_privileges() < 0)
        return -1;
    return close(STDERR_FILENO); /* That is the service's log. */
}

/* With these it can open no file, make no socket, start no program and signal no process. */
static int load_filter(void)
{
    /* clang-format off */
    static const char *const allowed[] = {
        "read", "recvfrom", "recvmsg", "sendmsg", "poll", "ppoll", "close", "dup2", "dup3",
        "brk", "munmap", "mremap", "madvise", "futex", "set_robust_list", "sched_yield",
        "exit_group", "getpid", "gettid", "clock_gettime", "gettimeofday",
        "rt_sigreturn", "rt_sigprocmask", "sigaltstack", "restart_syscall", NULL,
    };
    /* clang-format on */
    static const struct allowed_call conditional[] = {
        {"mmap", 1, {ARGUMENT_MASKED(2, PROT_EXEC, 0)}},
        {"mprotect", 1, {ARGUMENT_MASKED(2, PROT_EXEC, 0)}},
        {"clone", 1, {ARGUMENT_IS(0, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD)}},
        {"prlimit64", 1, {ARGUMENT_IS(0, 0)}},
    };
    return confinement_load_filter(allowed, conditional, COUNT_OF(conditional));
}

static void require(int result, const char *step)
{
    if (result < 0)
        report_and_exit(PARSER_CONTROL_FD, step, errno);
}

int answer_parser_main(void)
{
    static struct buffer settings;
    static struct parser parser;
    (void)read_all(PARSER_SETTINGS_FD, ANSWER_PACKET_BYTES, &settings);
    struct wire_reader reader = {buffer_bytes(&settings)};
    uid_t uid = (uid_t)wire_read_integer(&reader);
    gid_t gid = (gid_t)wire_read_integer(&reader);
    if (reader.broken) {
        (void)fputs("cordon: the answer parser is started by the service, not by hand\n", stderr);
        return 2;
    }
    (void)prctl(PR_SET_NAME, "cordon-answers");
    (void)signal(SIGCHLD, SIG_IGN); /* The kernel then reaps the forks. */
    require(close_range(PARSER_SETTINGS_FD, ~0U, 0), "close descriptors");
    require(prepare_curl(&parser), "set up libcurl");
    require(drop_privileges(uid, gid), "drop privileges");
    require(load_filter(), "load the seccomp filter");
    (void)message_send(PARSER_CONTROL_FD, &(struct message){MESSAGE_READY}, NULL);

    for (;;) {
        auto_fds struct fds fds = {0};
        if (packet_receive(PARSER_CONTROL_FD, &(char){0}, 1, &fds, 0) < 0)
            _exit(EXIT_SUCCESS);
        if (fds.count == PARSER_FD_COUNT && fork() == 0)
            parse_answer(&parser, &fds);
    }
}
