#include "network/answers/reader.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/wire.h"
#include "network/answers/protocol.h"
#include "network/gateway/http_headers.h"
#include "sandbox/spawn.h"
#include "sandbox/template.h"

enum { START_TIMEOUT_MS = 60000, SEND_TIMEOUT_MS = 10000 };

/* The parser's process */

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int control = -1;
static pid_t parser;

static void end_parser(void)
{
    close_fd(&control);
    if (parser > 0) {
        (void)kill(parser, SIGKILL);
        (void)TEMP_FAILURE_RETRY(waitpid(parser, NULL, 0));
    }
    parser = 0;
}

static int start_parser(struct error *err)
{
    auto_buffer struct buffer settings = {0};
    wire_add_integer(&settings, sandbox_host_uid());
    wire_add_integer(&settings, sandbox_host_gid());
    auto_close int nothing = sealed_file("stdin", bytes_of(""));
    auto_close int file = sealed_file("settings", buffer_bytes(&settings));
    auto_close int theirs = -1;
    if (nothing < 0 || file < 0 || packet_pair(&control, &theirs) < 0)
        return fail(err, errno, "cannot make the answer parser's descriptors: %m");
    const int fds[] = {nothing, nothing, STDERR_FILENO, theirs, file};
    int r = spawn_self(ANSWER_PARSER_COMMAND, fds, COUNT_OF(fds), &parser);
    if (r < 0)
        return fail(err, -r, "cannot start the answer parser: %m");
    close_fd(&theirs);
    return message_await_ready(control, "the answer parser", deadline_in_ms(START_TIMEOUT_MS), NULL,
                               NULL, err);
}

static int send_order(const struct fds *fds)
{
    int r = control < 0 ? -EPIPE : await_fd(control, POLLOUT, deadline_in_ms(SEND_TIMEOUT_MS));
    return r < 0 ? r : packet_send(control, &(char){0}, 1, fds, MSG_DONTWAIT);
}

/* A parser that does not take the order has died or hangs, and is replaced. */
static int order_fork(const struct fds *fds, struct error *err)
{
    LOCK(&lock);
    if (send_order(fds) >= 0)
        return 0;
    end_parser();
    int r = start_parser(err);
    if (r >= 0 && (r = send_order(fds)) < 0)
        r = fail(err, -r, "cannot reach the answer parser: %m");
    if (r < 0)
        end_parser();
    return r;
}

void answer_parser_stop(void)
{
    LOCK(&lock);
    end_parser();
}

/* One answer */

int answer_reader_open(struct answer_reader *reader, int server, struct error *err)
{
    *reader = (struct answer_reader){.link = -1};
    auto_close int theirs = -1;
    int r = packet_pair(&reader->link, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot make a link to the answer parser: %m");
    return order_fork(&(struct fds){{server, theirs}, PARSER_FD_COUNT}, err);
}

void answer_reader_close(struct answer_reader *reader)
{
    close_fd(&reader->link);
    strings_free(&reader->headers);
}

static int refuse_answer(const struct answer_reader *reader, unsigned fault, struct error *err)
{
    static const char *const messages[FAULT_COUNT] = {
        [FAULT_NOT_HTTP] = "The server's answer is not well-formed HTTP/1. It must speak plain "
                           "HTTP, without TLS.",
        [FAULT_NO_ANSWER] = "The server closed the connection without an answer.",
        [FAULT_LONG_HEAD] = "The headers of the server's answer are longer than 16 KiB.",
    };
    return refuse(err, ERROR_CONFLICT, "%s",
                  reader->status ? "The server broke off its answer."
                                 : messages[fault < FAULT_COUNT ? fault : FAULT_NOT_HTTP]);
}

static bool take_head(struct answer_reader *reader, struct bytes encoded)
{
    struct wire_reader wire = {encoded};
    auto_strings struct strings lines = {0};
    int64_t status = wire_read_integer(&wire);
    wire_read_strings(&wire, &lines);
    for (size_t i = 0; i < lines.count; i++)
        headers_add_line(&reader->headers, bytes_of(lines.items[i]));
    if (wire.broken || (status != 101 && (status < 200 || status > 599)) ||
        !headers_read_framing(&reader->headers, &reader->body_size))
        return false;
    reader->status = (int)status;
    return true;
}

int answer_reader_advance(struct answer_reader *reader, struct buffer *body, struct error *err)
{
    char packet[ANSWER_PACKET_BYTES];
    ssize_t got = recv(reader->link, packet, sizeof packet, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return -EAGAIN;
    if (got <= 0)
        return fail(err, EPIPE, "the answer parser could not fork, or its fork died");
    struct bytes content = {packet + 1, (size_t)got - 1};
    if (*packet == PACKET_BROKEN && content.size)
        return refuse_answer(reader, (unsigned char)*content.data, err);
    if (*packet == PACKET_HEAD && !reader->status && take_head(reader, content))
        return 0;
    if (!reader->status || (*packet != PACKET_BODY && *packet != PACKET_END))
        return refuse_answer(reader, FAULT_NOT_HTTP, err);
    buffer_add(body, content.data, content.size);
    reader->has_ended = *packet == PACKET_END;
    return 0;
}
