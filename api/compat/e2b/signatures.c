#include "api/compat/e2b/signatures.h"

#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"
#include "keys/keys.h"

#define VERSION "v1_"
enum { SIGNATURE_SIZE = sizeof VERSION - 1 + 43, FIRST_SWEEP_SIZE = 16 };

/* Anyone can make the service search, so the search reads only this table, and not the store. It
 * maps each sandbox's id to {"owner", "secret"}. Ended ones are dropped in time. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *sandboxes;
static size_t sweep_size = FIRST_SWEEP_SIZE;
static bool has_stored_ones;

/* This runs only when the table has doubled, so that the cost for each sandbox is constant. */
static void sweep(void)
{
    const char *id;
    json_t *sandbox;
    void *next;
    json_object_foreach_safe(sandboxes, next, id, sandbox)
    {
        if (!e2b_sandbox_is_live(id))
            (void)json_object_del(sandboxes, id);
    }
    sweep_size = FIRST_SWEEP_SIZE + 2 * json_object_size(sandboxes);
}

static void add_locked(const struct session *session)
{
    if (!sandboxes)
        sandboxes = json_object();
    (void)json_object_set_new(sandboxes, session_id(session),
                              json_pack("{s:s, s:s}", "owner", session_owner(session), "secret",
                                        session_secret(session)));
}

void signatures_add_sandbox(const struct session *session)
{
    LOCK(&lock);
    add_locked(session);
    if (json_object_size(sandboxes) >= sweep_size)
        sweep();
}

/* Their tokens were given out before the service last started. */
static int add_stored_ones(struct error *err)
{
    auto_sessions struct session_list all = {0};
    int r = sessions_list_expiring(&(struct caller){.role = ROLE_ADMIN}, &all, err);
    for (size_t i = 0; r >= 0 && i < all.count; i++)
        add_locked(all.items[i]);
    has_stored_ones = r >= 0;
    return r;
}

/* Returns a copy that shares its members, so that a search holds up no new sandbox. */
static int copy_sandboxes(json_t **ret, struct error *err)
{
    LOCK(&lock);
    int r = has_stored_ones ? 0 : add_stored_ones(err);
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

int signatures_find_signer(const struct request *request, char **ret_id, char **ret_token,
                           struct error *err)
{
    struct claim claim;
    json_auto_t *candidates = NULL;
    int r = read_claim(request, &claim, err);
    if (r >= 0)
        r = copy_sandboxes(&candidates, err);
    if (r < 0)
        return r;
    const char *id, *named = e2b_sandbox_id(request);
    json_t *sandbox;
    json_object_foreach(candidates, id, sandbox)
    {
        auto_strings struct strings tokens = {0};
        if (!named || !strcmp(named, id))
            keys_list_tokens(json_text_member(sandbox, "owner"),
                             json_text_member(sandbox, "secret"), &tokens);
        for (size_t i = 0; i < tokens.count; i++) {
            if (!is_signed_with(&claim, tokens.items[i]) || !e2b_sandbox_is_live(id))
                continue;
            *ret_id = xstrdup(id);
            *ret_token = xstrdup(tokens.items[i]);
            return 0;
        }
    }
    return refuse_signature(err);
}
