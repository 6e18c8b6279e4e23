#include "api/compat/e2b/signatures.h"

#include <sys/param.h>

#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"
#include "keys/keys.h"
#include "store/store.h"

#define VERSION "v1_"
enum { SIGNATURE_SIZE = sizeof VERSION - 1 + 43, FIRST_RENEWAL_SIZE = 16 };

/* Anyone can make the service search, so the search reads this table, and not the store. It maps
 * each sandbox's id to {"owner", "secret"}. Ended ones are dropped in time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *sandboxes;
static size_t renewal_size;
static int64_t renewed_at; /* It is 0 until the table has been read from the store. */

static json_t *describe(const struct session *session)
{
    return json_pack("{s:s, s:s}", "owner", session_owner(session), "secret",
                     session_secret(session));
}

/* Makes the table hold just the sandboxes that are live. Only new ones have their secrets read. */
static int renew_locked(struct error *err)
{
    int64_t began_at = now_us();
    auto_strings struct strings ids = {0};
    json_auto_t *live = json_object();
    int r = sessions_list_expiring_ids(&ids, err);
    for (size_t i = 0; r >= 0 && i < ids.count; i++) {
        json_t *known = json_object_get(sandboxes, ids.items[i]);
        auto_session struct session *session = NULL;
        if (known)
            (void)json_object_set(live, ids.items[i], known);
        else if ((r = sessions_look_at(ids.items[i], &session, err)) > 0)
            (void)json_object_set_new(live, ids.items[i], describe(session));
    }
    if (r < 0)
        return r;
    json_decref(sandboxes);
    sandboxes = TAKE(live);
    /* The next renewal comes when the table has doubled, so the cost for each sandbox is constant.
     */
    renewal_size = FIRST_RENEWAL_SIZE + 2 * json_object_size(sandboxes);
    renewed_at = began_at;
    return 0;
}

void signatures_add_sandbox(const struct session *session)
{
    struct error ignored;
    LOCK(&lock);
    if (!renewed_at) /* The first search will find it. */
        return;
    (void)json_object_set_new(sandboxes, session_id(session), describe(session));
    if (json_object_size(sandboxes) >= renewal_size)
        (void)renew_locked(&ignored);
}

/* Gives a copy that shares its members, so that a search holds up no new sandbox. The table is
 * renewed first, unless that has been done after `since`. So requests that come together share one
 * query, and there is never more than one at a time. */
static int copy_sandboxes(int64_t since, json_t **ret, struct error *err)
{
    LOCK(&lock);
    int r = renewed_at > since ? 0 : renew_locked(err);
    if (r >= 0)
        *ret = json_copy(sandboxes);
    return r;
}

/* What is signed is "PATH:OPERATION:USER:TOKEN", and ":EXPIRATION" if there is one. */
struct claim {
    struct sha256_ctx before_token;
    const char *expiration, *signature;
};

static void add_text(struct sha256_ctx *digest, const char *text)
{
    sha256_update(digest, strlen(text), (const uint8_t *)text);
}

static bool is_signed_with(const struct claim *claim, const char *token)
{
    struct sha256_ctx state = claim->before_token;
    add_text(&state, token);
    if (claim->expiration) {
        add_text(&state, ":");
        add_text(&state, claim->expiration);
    }
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(&state, sizeof digest, digest);
    auto_buffer struct buffer expected = {0};
    buffer_add_text(&expected, VERSION);
    base64_add(&expected, (struct bytes){(const char *)digest, sizeof digest});
    buffer_resize(&expected, SIGNATURE_SIZE); /* It has no padding. */
    return secrets_equal(expected.data, claim->signature);
}

static int refuse_signature(struct error *err)
{
    return refuse(err, ERROR_UNAUTHORIZED,
                  "The signature is not valid for this path and method, or its sandbox or its API "
                  "key has ended");
}

static int read_claim(const struct request *request, struct claim *claim, struct error *err)
{
    const char *path = request_parameter(request, "path");
    const char *user = request_parameter(request, "username");
    claim->signature = request_parameter(request, "signature");
    claim->expiration = request_parameter(request, "signature_expiration");
    if (!claim->signature)
        return refuse(err, ERROR_UNAUTHORIZED,
                      "This route takes a signed URL, from E2B's download_url or upload_url");
    if (strlen(claim->signature) != SIGNATURE_SIZE)
        return refuse_signature(err);
    int64_t expires_at = INT64_MAX;
    if (claim->expiration && !parse_integer(claim->expiration, &expires_at))
        return refuse_field(err, "signature_expiration", "expected a number of seconds since 1970");
    if (expires_at < wall_us() / 1000000)
        return refuse(err, ERROR_UNAUTHORIZED, "The signature has expired");

    auto_free char *start =
        xformat("%s:%s:%s:", path ? path : "",
                request_method_is(request, "POST") ? "write" : "read", user ? user : "");
    sha256_init(&claim->before_token);
    add_text(&claim->before_token, start);
    return 0;
}

/* Returns 1 if a sandbox in the table has signed the claim. `named` may be NULL. */
static int search(const struct claim *claim, const char *named, int64_t since, char **ret_id,
                  char **ret_token, struct error *err)
{
    json_auto_t *candidates = NULL;
    int r = copy_sandboxes(since, &candidates, err);
    if (r < 0)
        return r;
    const char *id;
    json_t *sandbox;
    json_object_foreach(candidates, id, sandbox)
    {
        auto_strings struct strings tokens = {0};
        if (!named || !strcmp(named, id))
            keys_list_tokens(json_text_member(sandbox, "owner"),
                             json_text_member(sandbox, "secret"), &tokens);
        for (size_t i = 0; i < tokens.count; i++) {
            if (!is_signed_with(claim, tokens.items[i]))
                continue;
            auto_session struct session *session = NULL;
            r = sessions_look_at(id, &session, err);
            if (r > 0) {
                *ret_id = xstrdup(id);
                *ret_token = xstrdup(tokens.items[i]);
            }
            return r;
        }
    }
    return 0;
}

int signatures_find_signer(const struct request *request, char **ret_id, char **ret_token,
                           struct error *err)
{
    struct claim claim;
    const char *named = e2b_sandbox_id(request);
    int64_t asked_at = now_us();
    int r = read_claim(request, &claim, err);
    if (r >= 0)
        r = search(&claim, named, 0, ret_id, ret_token, err);
    /* Another replica may have given out the token. */
    if (r == 0 && store_is_shared())
        r = search(&claim, named, asked_at, ret_id, ret_token, err);
    return r == 0 ? refuse_signature(err) : MIN(r, 0);
}
