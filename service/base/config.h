/* The service's settings: written before any thread starts, and only read afterwards. */
#pragma once

#include "base/flags.h"
#include "base/limits.h"

/* Strictest first. */
enum analysis_mode { ANALYSIS_ENFORCE, ANALYSIS_RULES, ANALYSIS_ADVISE, ANALYSIS_OFF };
extern const char *const analysis_mode_names[]; /* NULL-ended */

enum start_mode { START_WARM, START_COLD };
extern const char *const start_mode_names[]; /* NULL-ended */

enum llm_failure_policy { LLM_FAILURE_WARN, LLM_FAILURE_BLOCK };

struct config {
    const char *listen, *tls_cert, *tls_key, *node, *advertise, *sandbox_domain;
    struct strings cors_origins;
    int64_t max_connections, client_timeout_ms, drain_ms, lease_ms;

    const char *data_dir;
    int64_t retain_days, retain_mb, max_snapshots_mb;
    int64_t retain_analyses_days; /* 0 keeps them all */
    bool seal_key_lost;

    int64_t workers; /* 0 leaves it to the scheduler */
    int64_t queue, max_sessions, max_sessions_per_key;
    int64_t memory_budget_mb, body_budget_mb;
    struct limits default_limits, session_limits, max_limits;
    /* A session's commands may be servers, so only a ceiling that the operator named binds them. */
    int64_t max_command_ms;

    enum start_mode start;
    const char *python, *languages;
    struct strings toolchains;
    int64_t sandbox_uid;

    /* These are as they were typed. service/network/ checks and parses them. */
    struct strings allow_hosts, allow_addresses, resolves, allow_callbacks;
    int64_t package_cache_mb;
    bool allow_packages;

    bool allow_source_builds;
    int64_t build_timeout_ms, build_disk_mb;

    enum analysis_mode analysis;
    const char *llm_url, *llm_model;
    int64_t llm_timeout_ms, llm_context_tokens, llm_max_tokens;
    enum llm_failure_policy on_llm_failure;

    /* These are secrets, so they come from variables alone. With `database_url`, the store is
     * PostgreSQL, and this process is one replica of a service. */
    const char *api_key, *llm_api_key, *database_url;
};

extern struct config config;

/* The flags of `serve` and `doctor`. */
extern const struct flag config_flags[];

/* The row of other commands that work on a data directory. */
#define DATA_DIR_FLAG                                                          \
    {                                                                          \
        "data-dir", FLAG_TEXT, &config.data_dir, "DIR",                        \
            .help = "Where everything is kept (default ~/.local/state/cordon)" \
    }

/* After flags_parse() over `config_flags`: derives what was left out, and checks the whole. */
int config_complete(struct error *err);
/* The part of that which finds the store, for a command with DATA_DIR_FLAG. */
int config_complete_data_dir(struct error *err);
