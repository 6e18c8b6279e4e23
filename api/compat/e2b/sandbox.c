#include "api/compat/e2b/sandbox.h"

#include <sys/param.h>

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/notes.h"
#include "base/json.h"
#include "base/text.h"
#include "environments/environments.h"
#include "sandbox/layout.h"

/* Clients choose their features by it. This one can close a command's input; a later one would
 * have them send uploads that are not multipart. */
#define ENVD_VERSION "0.5.2"

enum { STANDARD_LIFETIME_S = 300, LONGEST_LIFETIME_S = SESSION_MOST_IDLE_MS / 1000 };

static const char *const stock_templates[] = {"base", "code-interpreter-v1", NULL};

/* `allow_internet_access` is not here: some clients send true unless they are told otherwise. */
static const struct {
    const char *field, *member, *feature;
} unsupported[] = {
    {"autoPause", NULL, "pausing a sandbox"},
    {"autoResume", "enabled", "pausing a sandbox"},
    {"network", "allowOut", "network access from a sandbox"},
    {"network", "rules", "network access from a sandbox"},
    {"iam", NULL, "workload identities"},
    {"mcp", NULL, "E2B's MCP gateway"},
    {"volumeMounts", NULL, "volumes"},
};

static int refuse_unsupported(const json_t *body, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        const json_t *value = json_object_get(body, unsupported[i].field);
        if (unsupported[i].member)
            value = json_object_get(value, unsupported[i].member);
        if (json_is_true(value) || json_object_size(value) || json_array_size(value))
            return e2b_refuse_feature(err, unsupported[i].field, unsupported[i].feature);
    }
    return 0;
}

int e2b_read_lifetime(struct fields fields, int64_t *ret_ms, struct error *err)
{
    int64_t seconds = STANDARD_LIFETIME_S;
    int r = field_integer(fields, "timeout", 0, LONGEST_LIFETIME_S, &seconds, err);
    if (r >= 0)
        *ret_ms = MAX(seconds * 1000, 1); /* to a session, 0 is no end at all */
    return r;
}

/* A template is the environment of that name. E2B's own need none, but an operator may give them
 * one, so that unchanged programs find more packages. */
static int choose_environment(const char *template, json_t *settings, struct error *err)
{
    struct environment *environment = NULL;
    int r = environments_acquire(template, &environment, err);
    environment_release(environment);
    if (r >= 0)
        (void)json_object_set_new(settings, "environment", json_string(template));
    else if (err->kind == ERROR_INVALID_REQUEST && name_index(stock_templates, template) >= 0)
        return 0;
    else if (err->kind == ERROR_INVALID_REQUEST)
        return refuse(err, ERROR_NOT_FOUND,
                      "There is no template \"%.100s\". In Cordon a template is an environment: "
                      "make it with PUT /environments/NAME",
                      template);
    return r;
}

/* Clients time their own calls by hanging up, and cannot be told that output was cut. */
static int choose_limits(struct fields fields, json_t *settings, struct error *err)
{
    const int64_t *most = config.max_limits.of;
    int64_t cores = 0, memory_mb = config.session_limits.of[LIMIT_MEMORY_MB];
    int r =
        field_integer(fields, "cpuCount", 1, MAX(most[LIMIT_CPU_PERCENT] / 100, 1), &cores, err);
    if (r >= 0)
        r = field_integer(fields, "memoryMB", limit_range(LIMIT_MEMORY_MB).least,
                          most[LIMIT_MEMORY_MB], &memory_mb, err);
    json_t *limits = json_pack(
        "{s:I, s:I, s:I, s:o?}", "timeout_ms", (json_int_t)most[LIMIT_TIMEOUT_MS], "output_bytes",
        (json_int_t)most[LIMIT_OUTPUT_BYTES], "memory_mb", (json_int_t)memory_mb, "cpu_percent",
        cores ? json_integer(MIN(cores * 100, most[LIMIT_CPU_PERCENT])) : NULL);
    (void)json_object_set_new(settings, "limits", limits);
    return r;
}

static int create(const json_t *body, const struct caller *caller, const char *creation_key,
                  struct session **ret, struct error *err)
{
    struct fields fields = {body};
    struct session_options options = {.directory = SANDBOX_HOME, .marks_values = true};
    const char *template = stock_templates[0];
    json_auto_t *settings =
        json_pack("{s:O?, s:O?, s:i}", "env", json_object_get(body, "envVars"), "metadata",
                  json_object_get(body, "metadata"), "idle_timeout_ms", SESSION_MOST_IDLE_MS);
    int r = refuse_unsupported(body, err);
    if (r >= 0)
        r = e2b_read_lifetime(fields, &options.lifetime_ms, err);
    if (r >= 0)
        r = field_text(fields, "templateID", &template, err);
    if (r >= 0)
        r = choose_environment(template, settings, err);
    if (r >= 0)
        r = choose_limits(fields, settings, err);
    auto_session_request struct session_request asked = {0};
    if (r >= 0)
        r = session_request_parse(settings, caller, &asked, err);
    if (r >= 0)
        r = sessions_create(&asked, &options, ret, err);
    if (r >= 0)
        notes_add(session_id(*ret), template, creation_key);
    return r;
}

int e2b_create_sandbox(const json_t *body, const struct caller *caller, const char *idempotency_key,
                       struct session **ret, struct error *err)
{
    if (!idempotency_key)
        return create(body, caller, NULL, ret, err);
    char creation_key[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(caller->owner));
    fingerprint_add(&fingerprint, bytes_of(idempotency_key));
    fingerprint_end(&fingerprint, creation_key);

    /* Repeats wait for the first. By the digest's first digit, so that few others do. */
    static pthread_mutex_t locks[128] = {[0 ... 127] = PTHREAD_MUTEX_INITIALIZER};
    LOCK(&locks[creation_key[0] & 127]);
    auto_free char *first = notes_find_creation(creation_key);
    return first ? e2b_find_sandbox(caller, first, ret, err)
                 : create(body, caller, creation_key, ret, err);
}

int e2b_find_sandbox(const struct caller *caller, const char *id, struct session **ret,
                     struct error *err)
{
    json_auto_t *template = notes_template(id);
    auto_session struct session *session = NULL;
    if (!template || sessions_find(caller, id, &session, err) < 0 ||
        session_check(session, err) < 0)
        return refuse(err, ERROR_NOT_FOUND, "There is no running sandbox \"%.100s\"", id);
    *ret = TAKE(session);
    return 0;
}

json_t *e2b_describe_sandbox(const json_t *view)
{
    const json_t *limits = json_object_get(view, "limits");
    json_int_t percent = json_integer_value(json_object_get(limits, "cpu_percent"));
    json_auto_t *template = notes_template(json_text_member(view, "id"));
    if (!template || !json_member(view, "expires_at"))
        return NULL;
    json_t *sandbox = json_pack("{s:O, s:s, s:s, s:s, s:I}", "templateID", template, "clientID",
                                "cordon", "envdVersion", ENVD_VERSION, "state", "running",
                                "cpuCount", howmany(percent, 100));
    (void)json_object_set(sandbox, "sandboxID", json_object_get(view, "id"));
    (void)json_object_set(sandbox, "startedAt", json_object_get(view, "created_at"));
    (void)json_object_set(sandbox, "endAt", json_object_get(view, "expires_at"));
    (void)json_object_set(sandbox, "metadata", json_object_get(view, "metadata"));
    (void)json_object_set(sandbox, "memoryMB", json_object_get(limits, "memory_mb"));
    (void)json_object_set(sandbox, "diskSizeMB", json_object_get(limits, "disk_mb"));
    /* Python's client fails without the last two, which are about paused sandboxes. */
    (void)json_object_update_new(sandbox, json_pack("{s:b, s:n, s:n}", "allowInternetAccess", false,
                                                    "pausedRetentionSeconds", "expiresAt"));
    return sandbox;
}
