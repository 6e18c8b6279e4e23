#include "api/compat/e2b/tokens.h"

#include <inttypes.h>

#include "api/compat/e2b/errors.h"
#include "base/alloc.h"
#include "base/cleanup.h"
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

/* The key's serial, and a digest that only the session's secret can make for that serial. */
char *e2b_token(const struct session *session, int64_t key_serial)
{
    auto_free char *serial = xformat("%" PRId64, key_serial);
    char digest[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(serial));
    fingerprint_add(&fingerprint, bytes_of(session_secret(session)));
    fingerprint_end(&fingerprint, digest);
    return xformat("%s-%s", serial, digest);
}

static int authenticate_token(const char *token, const struct session *session, struct caller *ret,
                              struct error *err)
{
    int64_t key_serial = token ? strtoll(token, NULL, 10) : 0;
    auto_free char *expected = e2b_token(session, key_serial);
    if (!token || !secrets_equal(token, expected))
        return refuse(err, ERROR_UNAUTHORIZED, "The access token is not this session's.");
    return keys_authenticate_serial(key_serial, ret, err);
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
    int r = sessions_find_live(id, &session, err);
    if (r < 0)
        return r;
    request_attach(request, session, release_session);
    request_log_id(request, session_id(session));
    r = authenticate_token(token, session, &request->caller, err);
    return r < 0 ? r : check_user(request, err);
}

bool e2b_sandbox_is_live(const char *id)
{
    struct error ignored;
    auto_session struct session *session = NULL;
    return sessions_find_live(id, &session, &ignored) >= 0;
}
