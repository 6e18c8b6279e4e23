#include "api/http/server/request.h"

#include <microhttpd.h>
#include <poll.h>

#include "api/http/server/body.h"
#include "api/http/server/connections.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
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
    request->revoked = request->revoked || key_is_revoked(&request->caller);
    return request->revoked;
}

bool request_is_abandoned(struct request *request)
{
    struct pollfd watched = {.fd = request->connection->fd, .events = POLLRDHUP};
    request->hung_up = request->hung_up || poll(&watched, 1, 0) > 0;
    return request->hung_up || request_is_revoked(request);
}

bool request_await_client(struct request *request, int64_t deadline)
{
    return await_fd(request->connection->fd, POLLOUT, deadline) != -ETIMEDOUT;
}

void request_log_id(struct request *request, const char *id)
{
    (void)snprintf(request->logged_id, sizeof request->logged_id, "%s", id);
}

void request_free(struct request *request)
{
    answer_clear(&request->answer);
    request_attach(request, NULL, NULL);
    body_release(request);
    answer_count(request, 0);
    json_decref(request->query);
    json_decref(request->captures);
    free(request);
}

json_t *percent_decode(struct bytes text)
{
    auto_free char *decoded = xmemdup(text.data, text.size);
    size_t size = MHD_http_unescape(decoded);
    return strlen(decoded) == size ? json_stringn(decoded, size) : NULL;
}
