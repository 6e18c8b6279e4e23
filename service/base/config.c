#include "base/config.h"

#include <inttypes.h>
#include <pwd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/host.h"
#include "base/ids.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

struct config config;

const char *const analysis_mode_names[] = {"enforce", "rules", "advise", "off", NULL};
const char *const start_mode_names[] = {"warm", "cold", NULL};
static const char *const failure_policy_names[] = {"warn", "block", NULL};

static struct strings default_limit_words, max_limit_words;

/* clang-format off */
#define TEXT(name, field, placeholder, default_value, help) \
    {name, FLAG_TEXT, &config.field, placeholder, default_value, help, 0, 0, NULL}
#define INTEGER(name, field, default_value, min, max, help) \
    {name, FLAG_INTEGER, &config.field, "N", default_value, help, min, max, NULL}
#define CHOICE(name, field, choices, default_value, help) \
    {name, FLAG_CHOICE, &config.field, NULL, default_value, help, 0, 0, choices}
#define LIST(name, list, placeholder, help) \
    {name, FLAG_LIST, &(list), placeholder, NULL, help "; repeatable", 0, 0, NULL}
#define SWITCH(name, field, help) \
    {name, FLAG_SWITCH, &config.field, NULL, NULL, help, 0, 0, NULL}

const struct flag config_flags[] = {
    TEXT("listen", listen, "HOST:PORT", "127.0.0.1:8787", "Where to listen; beyond loopback it needs a key"),
    TEXT("tls-cert", tls_cert, "FILE", NULL, "Serve HTTPS with this PEM certificate chain"),
    TEXT("tls-key", tls_key, "FILE", NULL, "The certificate's PEM private key"),
    LIST("cors-origin", config.cors_origins, "ORIGIN", "An origin whose pages may call the service"),
    TEXT("sandbox-domain", sandbox_domain, "DOMAIN", NULL, "Serve sessions' ports and E2B's host names under *.DOMAIN (default localhost)"),
    TEXT("node", node, "NAME", NULL, "The name of this replica (with a database, default the host's name); without one, every id starts with NAME-"),
    TEXT("advertise", advertise, "URL", NULL, "Where the other replicas reach this one (default its --listen address)"),
    INTEGER("lease-ms", lease_ms, "15000", 500, 3600000, "How long a replica may be silent before the others take it for dead"),
    INTEGER("max-connections", max_connections, "4096", 16, 65536, "Connections being answered at once"),
    INTEGER("client-timeout-ms", client_timeout_ms, "30000", 1000, 3600000, "How long a client may stall"),
    INTEGER("drain-ms", drain_ms, "15000", 0, 3600000, "How long running jobs get after SIGTERM"),

    DATA_DIR_FLAG,
    INTEGER("retain-days", retain_days, "7", 1, 36500, "How long jobs and paused sessions are kept"),
    INTEGER("retain-mb", retain_mb, "2048", 1, INT32_MAX, "How much room kept jobs and sessions may take"),
    INTEGER("max-snapshots-mb", max_snapshots_mb, "10240", 1, INT32_MAX, "How much room one key's snapshots and paused sessions may take"),
    INTEGER("retain-analyses-days", retain_analyses_days, NULL, 1, 36500, "How long analyses are kept (default for ever)"),
    SWITCH("seal-key-lost", seal_key_lost, "Start although the seal key does not open the stored secrets"),

    INTEGER("workers", workers, NULL, 1, 4096, "The most programs that run at once (default 4 per core that compute, and more that sleep)"),
    INTEGER("queue", queue, "1024", 0, 1000000, "Jobs waiting; past it, 429 for a key that has its share"),
    INTEGER("max-sessions", max_sessions, "256", 0, 65536, "Open sessions"),
    INTEGER("max-sessions-per-key", max_sessions_per_key, NULL, 1, 65536, "Open sessions of a key that is not an admin's (default a quarter of all)"),
    INTEGER("memory-budget-mb", memory_budget_mb, NULL, 16, INT32_MAX, "Memory for all sandboxes together (default 75% of the host's)"),
    INTEGER("body-budget-mb", body_budget_mb, "512", 1, INT32_MAX, "Memory for requests and answers under way; past it, 429"),
    LIST("default-limit", default_limit_words, "NAME=N", "A limit for requests that name none"),
    LIST("max-limit", max_limit_words, "NAME=N", "The most that a request may ask for"),

    CHOICE("start", start, start_mode_names, "warm", "cold starts a new interpreter for every run"),
    TEXT("python", python, "PATH", "/usr/bin/python3", "The interpreter"),
    LIST("toolchain", config.toolchains, "DIR", "An installation outside /usr whose bin/ goes first on the path"),
    TEXT("languages", languages, "DIR", NULL, "JSON files that add or replace languages, one each"),
    INTEGER("sandbox-uid", sandbox_uid, "65529", 1, UINT32_MAX - 1, "The unused host user and group that sandboxes run as, when the service is root"),

    LIST("allow-host", config.allow_hosts, "PATTERN", "The most that a request may ask to reach: NAME, *.NAME or *, with an optional :PORT (else 80 and 443)"),
    LIST("allow-address", config.allow_addresses, "CIDR", "A loopback, private or link-local range that allowed names may lead to"),
    LIST("resolve", config.resolves, "NAME=ADDRESS", "Use this address for an allowed name"),
    SWITCH("allow-packages", allow_packages, "Let every run and session install packages with pip and npm"),
    INTEGER("package-cache-mb", package_cache_mb, "2048", 0, INT32_MAX, "How much of the packages that they download is kept on disk"),
    LIST("allow-callback", config.allow_callbacks, "PATTERN", "A host that callbacks may go to, written as for --allow-host, or an address"),

    SWITCH("allow-source-builds", allow_source_builds, "Let environments build packages that have no wheel"),
    INTEGER("build-timeout-ms", build_timeout_ms, "600000", 100, 86400000, "How long an environment may take to build"),
    INTEGER("build-disk-mb", build_disk_mb, "4096", 1, INT32_MAX, "How large an environment may be"),

    CHOICE("analysis", analysis, analysis_mode_names, "enforce", "The default mode, and the laxest that a request may ask for"),
    TEXT("llm-url", llm_url, "URL", NULL, "An OpenAI-compatible base URL; its key is CORDON_LLM_API_KEY"),
    TEXT("llm-model", llm_model, "NAME", "deepseek-v3.2", "The model that judges code"),
    INTEGER("llm-timeout-ms", llm_timeout_ms, "15000", 1, 600000, "For all attempts together"),
    INTEGER("llm-context-tokens", llm_context_tokens, "16384", 1024, 1048576, "The model's context; longer code is judged in parts"),
    INTEGER("llm-max-tokens", llm_max_tokens, NULL, 1, 1048576, "The model's reply, with its reasoning (default up to 4096, and more if it reasons)"),
    CHOICE("on-llm-failure", on_llm_failure, failure_policy_names, "warn", "The verdict's action when the model fails"),
    {0},
};
/* clang-format on */

/* Applies NAME=N words to `limits`, none above its value in `ceilings`. */
static int apply_limit_words(const char *flag, const struct strings *words,
                             const struct limits *ceilings, struct limits *limits,
                             struct error *err)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i], *equals = strchr(word, '=');
        if (!equals)
            return refuse_field(err, flag, "expected NAME=N, got \"%s\"", word);
        auto_free char *name = xmemdup(word, (size_t)(equals - word));
        int limit = name_index(limit_names, name);
        if (limit < 0)
            return refuse_field(err, flag, "unknown limit \"%s\"; the nearest is %s", name,
                                nearest_name(limit_names, name));
        int64_t value = 0, min = limit_range(limit).min;
        if (!parse_integer(equals + 1, &value) || value < min || value > ceilings->of[limit])
            return refuse_field(err, flag,
                                "%s must be an integer from %" PRId64 " to %" PRId64 ", got \"%s\"",
                                name, min, ceilings->of[limit], equals + 1);
        limits->of[limit] = value;
    }
    return 0;
}

static void derive_default_limits(const struct limits *chosen)
{
    static const struct limits roomier = {
        .of = {[LIMIT_TIMEOUT_MS] = 60000, [LIMIT_MEMORY_MB] = 1024, [LIMIT_DISK_MB] = 512}};
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        struct limit_range range = limit_range(limit);
        int64_t ceiling = config.max_limits.of[limit];
        int64_t value = chosen->of[limit] ? chosen->of[limit] : MIN(range.default_value, ceiling);
        /* A lowered ceiling must bind requests that leave out a limit with no default, too. */
        if (!value && ceiling < range.max)
            value = ceiling;
        config.default_limits.of[limit] = value;
        config.session_limits.of[limit] = MIN(MAX(value, roomier.of[limit]), ceiling);
    }
}

static int complete_limits(struct error *err)
{
    struct limits possible, named = {0}, chosen = {0};
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        /* Output is held in the server's own memory, and cores cannot be added by a flag. */
        bool fixed = limit == LIMIT_OUTPUT_BYTES || limit == LIMIT_CPU_PERCENT;
        possible.of[limit] = fixed ? limit_range(limit).max : INT32_MAX;
    }

    int r = apply_limit_words("--max-limit", &max_limit_words, &possible, &named, err);
    if (r < 0)
        return r;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        config.max_limits.of[limit] = named.of[limit] ? named.of[limit] : limit_range(limit).max;
    config.max_command_ms = named.of[LIMIT_TIMEOUT_MS] ? named.of[LIMIT_TIMEOUT_MS] : INT32_MAX;
    int64_t *max_memory = &config.max_limits.of[LIMIT_MEMORY_MB];
    *max_memory = MIN(*max_memory, config.memory_budget_mb);
    r = apply_limit_words("--default-limit", &default_limit_words, &config.max_limits, &chosen,
                          err);
    derive_default_limits(&chosen);
    return r;
}

static const char *secret(const char *variable)
{
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

static int check_pairs(struct error *err)
{
    if (config.llm_api_key && !config.llm_url)
        return refuse_field(err, "CORDON_LLM_API_KEY",
                            "is set, but --llm-url is not; name the endpoint or unset the key");
    if (!config.tls_cert != !config.tls_key)
        return refuse(err, ERROR_INVALID_REQUEST, "--tls-cert and --tls-key go together");
    return 0;
}

/* With a database the name is no part of ids, so it can be that of any host or pod. */
static int complete_node(struct error *err)
{
    static char host[HOST_NAME_MAX + 1];
    if (config.database_url && !config.node) {
        (void)gethostname(host, sizeof host);
        config.node = host;
    }
    if (!config.node)
        return 0;
    int max = config.database_url ? SHARED_NODE_NAME_MAX : NODE_NAME_MAX;
    const char *allowed = config.database_url ? NAME_CHARACTERS "._" : NAME_CHARACTERS;
    size_t size = strspn(config.node, allowed);
    if (!size || size > (size_t)max || config.node[size])
        return refuse_field(err, "--node",
                            "expected 1 to %d letters, digits%s or dashes, got \"%s\"", max,
                            config.database_url ? ", dots, underscores" : "", config.node);
    return 0;
}

int config_complete_data_dir(struct error *err)
{
    static char default_value[PATH_MAX];
    /* The URL holds a password, so no child process may inherit it. */
    const char *url = secret("CORDON_DATABASE_URL");
    if (url)
        config.database_url = xstrdup(url);
    (void)unsetenv("CORDON_DATABASE_URL");
    if (config.data_dir)
        return 0;
    const char *home = getenv("HOME");
    if (!home || !*home) {
        const struct passwd *user = getpwuid(geteuid());
        if (!user)
            return refuse_field(err, "--data-dir", "is needed, since this user has no home");
        home = user->pw_dir;
    }
    (void)snprintf(default_value, sizeof default_value, "%s/.local/state/cordon", home);
    config.data_dir = default_value;
    return 0;
}

int config_complete(struct error *err)
{
    config.api_key = secret("CORDON_API_KEY");
    config.llm_api_key = secret("CORDON_LLM_API_KEY");
    if (!config.max_sessions_per_key)
        config.max_sessions_per_key = (config.max_sessions + 3) / 4;
    if (!config.memory_budget_mb)
        config.memory_budget_mb = host_memory_bytes() / MIB * 3 / 4;
    memory_budget.capacity = config.memory_budget_mb * MIB;
    body_budget.capacity = config.body_budget_mb * MIB;

    int r = config_complete_data_dir(err);
    if (r >= 0)
        r = check_pairs(err);
    if (r >= 0)
        r = complete_node(err);
    return r < 0 ? r : complete_limits(err);
}
