#include "api/http/server/request.h"

#include <linux/sockios.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "api/http/replicas/forwarding.h"
#include "api/http/server/body.h"
#include "api/http/server/connections.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/json.h"
#include "keys/keys.h"

const char *request_header(const struct request *request, const char *name)
{
    return MHD_lookup_connection_value(request->transport, MHD_HEADER_KIND, name);
}

const char *request_capture(const struct request *request, const char *name)
{
    return json_text_member(request->captures, name);
}

const char *request_parameter(const struct request *request, const char *name)
{
    return json_text_member(request->query, name);
}

const char *request_client(const struct request *request)
{
    return request->mark.is_forwarded ? request->mark.client : request->connection->peer.host;
}

const char *request_target(const struct request *request)
{
    return request->connection->target ? request->connection->target : request->path;
}

bool request_method_is(const struct request *request, const char *method)
{
    return !strcmp(request->method, method);
}

void request_attach(struct request *request, void *state, void (*release)(void *state))
{
    if (request->release_state)
        request->release_state(request->state);
    request->state = state;
    request->release_state = release;
}

bool request_is_revoked(struct request *request)
{
    if (!request->revoked && key_is_revoked(&request->caller)) {
        request->revoked = true;
        request->was_in_doubt = keys_are_in_doubt();
    }
    return request->revoked;
}

bool request_is_abandoned(struct request *request)
{
    struct pollfd watched = {.fd = request->connection->fd, .events = POLLRDHUP};
    request->hung_up = request->hung_up || poll(&watched, 1, 0) > 0;
    return request->hung_up || request_is_revoked(request);
}

/* The kernel ends a connection whose client takes nothing for this long. 0 is for no limit. */
static void set_stall_limit(const struct request *request, unsigned ms)
{
    (void)setsockopt(request->connection->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &ms, sizeof ms);
}

void request_excuse_stalls(struct request *request, bool (*is_excused)(void *state))
{
    request->may_stall = true;
    connection_set_excuse(request->connection, is_excused, request->state);
    set_stall_limit(request, 0);
}

bool request_await_client(struct request *request, int64_t deadline)
{
    int fd = request->connection->fd, unsent = 0;
    for (int64_t pause_us = 500; ioctl(fd, SIOCOUTQNSD, &unsent) == 0 && unsent; pause_us *= 2) {
        if (now_us() >= deadline)
            return false;
        sleep_us(pause_us);
    }
    return true;
}

void request_log_id(struct request *request, const char *id)
{
    (void)snprintf(request->logged_id, sizeof request->logged_id, "%s", id);
}

void request_free(struct request *request)
{
    if (request->may_stall) {
        connection_set_excuse(request->connection, NULL, NULL);
        set_stall_limit(request, (unsigned)config.client_timeout_ms);
    }
    answer_clear(&request->answer);
    request_attach(request, NULL, NULL);
    forwarding_free(request);
    body_release(request);
    answer_count(request, 0);
    json_decref(request->query);
    json_decref(request->captures);
    free(request->moved_path);
    free(request);
}

json_t *percent_decode(struct bytes text)
{
    auto_free char *decoded = xmemdup(text.data, text.size);
    size_t size = MHD_http_unescape(decoded);
    return strlen(decoded) == size ? json_stringn(decoded, size) : NULL;
}
