#include "api/compat/e2b/tokens.h"

#include "api/compat/e2b/errors.h"
#include "base/codec.h"
#include "keys/keys.h"

/* The `username` parameter, or a Basic credential with no password, picks a Unix user. To run as
 * the only one instead would fail later, and less clearly. */
static int check_user(const struct request *request, struct error *err)
{
    static const char scheme[] = "Basic ";
    const char *name = request_parameter(request, "username");
    const char *header = request_header(request, "Authorization");
    auto_buffer struct buffer pair = {0};
    if (header && bytes_start_with(bytes_of(header), scheme) &&
        base64_parse(&pair, bytes_of(header + strlen(scheme))) &&
        bytes_end_with(buffer_bytes(&pair), ":")) {
        buffer_resize(&pair, pair.size - 1);
        name = pair.data;
    }
    if (name && *name && strcmp(name, "user") != 0)
        return e2b_refuse_feature(err, "user", "any user but \"user\"");
    return 0;
}

static void release_session(void *session)
{
    session_release(session);
}

int e2b_open_sandbox(struct request *request, struct error *err)
{
    const char *id = request_header(request, E2B_SANDBOX_HEADER);
    if (!id)
        return refuse_field(err, E2B_SANDBOX_HEADER, "this header must name the sandbox");
    /* Clients are given one secret under two names, and send either or both. */
    const char *token = request_header(request, "X-Access-Token");
    token = token ? token : request_header(request, "E2B-Traffic-Access-Token");
    struct session *session = NULL;
    int r = sessions_find_by_token(token, id, &session, err);
    if (r < 0)
        return r;
    request_attach(request, session, release_session);
    request_log_id(request, session_id(session));
    r = keys_authenticate_owner(session_caller(session)->owner, &request->caller, err);
    return r < 0 ? r : check_user(request, err);
}

bool e2b_sandbox_is_live(const char *id)
{
    /* With no token, a live one is refused and any other is not found. */
    struct error refusal = {0};
    struct session *never = NULL;
    return sessions_find_by_token(NULL, id, &never, &refusal) < 0 &&
           refusal.kind == ERROR_UNAUTHORIZED;
}
