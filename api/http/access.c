#include "api/http/access.h"

#include "api/http/origins.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "keys/keys.h"

/* What follows "SCHEME ", in any letter case; or NULL. */
static const char *credentials_of(const char *value, const char *scheme)
{
    size_t size = strlen(scheme);
    if (strncasecmp(value, scheme, size) != 0 || value[size] != ' ')
        return NULL;
    return value + size + strspn(value + size, " ");
}

/* Not every libmicrohttpd drops the white space after a header's value. */
static char *copy_trimmed(const char *text)
{
    size_t size = strlen(text);
    while (size && strchr(" \t", text[size - 1]))
        size--;
    return xmemdup(text, size);
}

char *key_of_authorization(const char *value)
{
    const char *bearer = credentials_of(value, "Bearer"), *basic = credentials_of(value, "Basic");
    if (bearer)
        return copy_trimmed(bearer);
    auto_buffer struct buffer pair = {0};
    if (!basic || !base64_parse(&pair, bytes_of(basic)))
        return NULL;
    const char *text = buffer_bytes(&pair).data, *colon = strchr(text, ':');
    return colon && colon[1] && strlen(text) == pair.size ? xstrdup(colon + 1) : NULL;
}

/* X-API-Key comes first, since a proxy may use Authorization for its own purposes. */
static char *presented_key(const struct request *request)
{
    const char *plain = request_header(request, "X-API-Key");
    if (plain && *plain)
        return copy_trimmed(plain);
    const char *authorization = request_header(request, "Authorization");
    return authorization ? key_of_authorization(authorization) : NULL;
}

int authenticate_key(struct request *request, enum access access, struct error *err)
{
    static const struct {
        enum role role; /* the one that will do besides the admin's */
        const char *wanted;
    } needs[] = {
        [ACCESS_ADMIN] = {ROLE_ADMIN, "an admin"},
        [ACCESS_METRICS] = {ROLE_METRICS, "a metrics or an admin"},
        [ACCESS_KEY] = {ROLE_USER, "a user or an admin"},
    };
    auto_free char *key = presented_key(request);
    int r = keys_authenticate(key, &request->caller, err);
    if (r < 0)
        return r;
    /* The dispatcher skips this guard when it cannot tell whether there are keys. */
    if (!*request->caller.owner)
        return origins_guard_keyless(request, err);
    enum role role = request->caller.role;
    if (role != ROLE_ADMIN && role != needs[access].role)
        return refuse(err, ERROR_FORBIDDEN, "This route takes %s key, and this is a %s key",
                      needs[access].wanted, role_names[role]);
    return 0;
}

void show_read_token(const struct request *request, json_t *job)
{
    int64_t created_at = 0;
    (void)parse_timestamp(json_text_member(job, "created_at"), &created_at);
    auto_free char *token =
        keys_make_read_token(&request->caller, json_text_member(job, "read_token"), created_at);
    (void)json_object_set_new(job, "read_token", json_string(token));
}
