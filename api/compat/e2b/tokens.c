#include "api/compat/e2b/tokens.h"

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/signatures.h"
#include "api/http/routing/access.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "keys/keys.h"
#include "sessions/locate.h"

static bool is_other_user(const char *name)
{
    return name && *name && strcmp(name, "user") != 0;
}

/* The `username` parameter, or a Basic credential with no password, picks a Unix user. A sandbox
 * has only one, and silently running as that one would fail later and less clearly. The parameter
 * is checked in any case: it is signed, and with colons in it one signed text could be read as
 * another path and operation. */
static int check_user(const struct request *request, struct error *err)
{
    auto_free char *pair = basic_credentials(request);
    bool names_user = pair && bytes_end_with(bytes_of(pair), ":");
    if (names_user)
        pair[strlen(pair) - 1] = '\0';
    if (is_other_user(request_parameter(request, "username")) ||
        (names_user && is_other_user(pair)))
        return e2b_refuse_feature(err, "user", "any user but \"user\"");
    return 0;
}

const char *e2b_sandbox_id(const struct request *request)
{
    return *request->host.label ? request->host.label : request_header(request, E2B_SANDBOX_HEADER);
}

char *e2b_token(const struct session *session, int64_t key_serial)
{
    signatures_add_sandbox(session);
    return keys_make_token(key_serial, session_secret(session));
}

static char *traffic_secret(const char *sandbox_secret)
{
    return xformat("%s traffic", sandbox_secret);
}

char *e2b_traffic_token(const struct session *session, int64_t key_serial)
{
    auto_free char *secret = traffic_secret(session_secret(session));
    return keys_make_token(key_serial, secret);
}

/* The traffic token may be handed to visitors, so it must run no code and read no file. But it is
 * all that clients send to the routes about contexts. */
static int check_token(struct request *request, const char *sandbox_secret, const char *token,
                       struct error *err)
{
    bool is_traffic =
        !token && bytes_start_with(bytes_of(request->route->pattern), "/e2b/contexts");
    auto_free char *secret = is_traffic ? traffic_secret(sandbox_secret) : xstrdup(sandbox_secret);
    int r =
        keys_authenticate_token(is_traffic ? request_header(request, E2B_TRAFFIC_HEADER) : token,
                                secret, &request->caller, err);
    return r < 0 ? r : count_against_rate(request, err);
}

int e2b_wake(struct session *session, struct error *err)
{
    struct session_info info = session_info(session);
    if (!info.is_suspended)
        return 0;
    if (!info.lifetime.resumes_on_use || info.is_files_only)
        return refuse(err, ERROR_NOT_FOUND, E2B_SANDBOX_PAUSED);
    return session_set_lifetime(session, info.lifetime.renewed_ms, false, err);
}

static void release_session(void *session)
{
    session_release(session);
}

/* `err` says that the sandbox is on another replica, and still does if the token is right. */
static int check_before_forwarding(struct request *request, const char *id, const char *token,
                                   struct error *err)
{
    auto_free char *secret = NULL;
    int r = sessions_read_secret(id, &secret, err);
    if (r >= 0)
        r = check_token(request, secret, token, err);
    return r < 0 ? r : -EREMOTE;
}

static int open_with_token(struct request *request, const char *id, const char *token,
                           struct error *err)
{
    struct session *session = NULL;
    int r = sessions_find_live(id, &session, err);
    if (r < 0)
        return r == -EREMOTE ? check_before_forwarding(request, id, token, err) : r;
    request_attach(request, session, release_session);
    request_log_id(request, session_id(session));
    r = check_token(request, session_secret(session), token, err);
    if (r >= 0)
        r = check_user(request, err);
    return r < 0 ? r : e2b_wake(session, err);
}

int e2b_open_sandbox(struct request *request, struct error *err)
{
    const char *id = e2b_sandbox_id(request);
    if (!id)
        return refuse_field(err, E2B_SANDBOX_HEADER, "this header must name the sandbox");
    return open_with_token(request, id, request_header(request, "X-Access-Token"), err);
}

int e2b_locate_sandbox(struct request *request, struct peer *ret, struct error *err)
{
    return sessions_locate(e2b_sandbox_id(request), ret, err);
}

int e2b_locate_files(struct request *request, struct peer *ret, struct error *err)
{
    if (e2b_sandbox_id(request))
        return e2b_locate_sandbox(request, ret, err);
    auto_free char *id = NULL;
    auto_free char *token = NULL;
    int r = signatures_find_signer(request, &id, &token, err);
    return r < 0 ? r : sessions_locate(id, ret, err);
}

int e2b_open_files(struct request *request, struct error *err)
{
    if (e2b_sandbox_id(request) && !request_parameter(request, "signature"))
        return e2b_open_sandbox(request, err);
    auto_free char *id = NULL;
    auto_free char *token = NULL;
    int r = signatures_find_signer(request, &id, &token, err);
    return r < 0 ? r : open_with_token(request, id, token, err);
}

bool e2b_sandbox_is_live(const char *id)
{
    struct error ignored;
    auto_session struct session *session = NULL;
    return sessions_look_at(id, &session, &ignored) != 0;
}
