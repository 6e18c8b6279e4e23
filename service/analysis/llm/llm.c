#include "analysis/llm/llm.h"

#include <inttypes.h>
#include <sys/param.h>

#include "analysis/llm/endpoint.h"
#include "analysis/llm/inquiry.h"
#include "analysis/rules/rules.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/thread.h"
#include "languages/sources.h"

enum {
    FAILURES_BEFORE_PROBE = 3,
    FIRST_PAUSE_US = 500 * 1000,
    LONGEST_PAUSE_US = 60 * 1000 * 1000,
};

METRIC(latency, .name = "cordon_llm_duration_seconds",
       .help = "Time to the model's verdict or failure, with all parts and retries",
       .type = METRIC_HISTOGRAM);
METRIC(failures, .name = "cordon_llm_failures_total", .help = "Analyses that the model failed",
       .type = METRIC_COUNTER, .label = "cause", .values = failure_kind_names + FAILURE_TIMEOUT);

static char version[SHA256_HEX_SIZE];

/* A circuit breaker keeps callers from waiting on an endpoint that keeps failing.
 *
 * A few failures in a row start a probe with a harmless program. Only a failed probe suspends the
 * calls, so no caller can switch the model off for others by sending code that makes it fail.
 * Probes then continue, with growing pauses, until one succeeds. */
static struct {
    pthread_mutex_t mutex;
    int failures_in_a_row;
    bool last_failed;
    struct failure suspension; /* The kind is FAILURE_NONE unless calls are suspended. */
    bool probing;
    bool has_prober; /* There is a thread to join, though it may have ended already. */
    pthread_t prober;
} breaker = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static void resume_calls(void)
{
    if (breaker.suspension.kind)
        log_info("The model's endpoint answers again");
    breaker.suspension = (struct failure){0};
    breaker.failures_in_a_row = 0;
}

static void suspend_calls(const struct failure *failure)
{
    if (!breaker.suspension.kind) {
        auto_free char *description = failure_describe(failure);
        log_warning("The model is not asked until a probe succeeds: %s", description);
    }
    failure_set(&breaker.suspension, FAILURE_SUSPENDED,
                "the endpoint keeps failing, and is not asked until a probe succeeds: %s",
                failure->cause);
}

/* Returns whether to probe again. */
static bool record_probe(const struct failure *failure)
{
    LOCK(&breaker.mutex);
    breaker.probing = failure_is_of_endpoint(failure);
    breaker.last_failed = failure->kind;
    if (breaker.probing)
        suspend_calls(failure);
    else if (failure->kind != FAILURE_ABORTED)
        resume_calls();
    return breaker.probing;
}

static void *probe_until_answered(__attribute__((unused)) void *argument)
{
    for (int64_t pause = FIRST_PAUSE_US;; pause = MIN(2 * pause, LONGEST_PAUSE_US)) {
        struct inquiry probe;
        inquire_as_probe(&probe);
        if (!record_probe(&probe.failure) ||
            !endpoint_pause(now_us() + MAX(pause, probe.retry_after_us)))
            return NULL;
    }
}

static void join_prober(void)
{
    if (breaker.has_prober)
        (void)pthread_join(breaker.prober, NULL);
    breaker.has_prober = false;
}

static void start_probing(void)
{
    join_prober(); /* The old thread no longer needs the mutex, so this cannot deadlock. */
    struct error err;
    if (thread_start("llm-probe", probe_until_answered, NULL, &breaker.prober, &err) < 0)
        log_error("%s", err.message);
    else
        breaker.probing = breaker.has_prober = true;
}

/* Returns false while calls are suspended, and `failure` then says why. */
static bool breaker_admits(struct failure *failure)
{
    LOCK(&breaker.mutex);
    *failure = breaker.suspension;
    return !failure->kind;
}

static void breaker_record(const struct inquiry *inquiry)
{
    const struct failure *failure = &inquiry->failure;
    if (!inquiry->parts || failure->kind == FAILURE_ABORTED)
        return;
    LOCK(&breaker.mutex);
    breaker.last_failed = failure->kind;
    if (!failure_is_of_endpoint(failure))
        breaker.failures_in_a_row = 0;
    else if (++breaker.failures_in_a_row >= FAILURES_BEFORE_PROBE && !breaker.probing)
        start_probing();
}

bool llm_is_failing(void)
{
    LOCK(&breaker.mutex);
    return breaker.last_failed || breaker.suspension.kind;
}

int llm_start(struct error *err)
{
    auto_free char *settings = xformat("%s\n%s\n%" PRId64 "\n%s", config.llm_url, config.llm_model,
                                       config.llm_context_tokens, prompt_instructions);
    sha256_hex(bytes_of(settings), version);
    return endpoint_open(err);
}

void llm_abort(void)
{
    endpoint_abort();
}

void llm_stop(void)
{
    endpoint_abort();
    join_prober();
    endpoint_close();
}

const char *llm_version(void)
{
    return version;
}

/* `sources` has room for the code and every file. Returns how many it then holds. */
static size_t list_sources(const struct program *program, struct source *sources)
{
    size_t count = 0;
    sources[count++] = (struct source){NULL, program->language->name, program->code};
    for (size_t i = 0; i < program->file_count; i++) {
        const struct input_file *file = &program->files[i];
        enum syntax language;
        if (sources_include(program->language, file->path))
            sources[count++] = (struct source){file->path, program->language->name, file->content};
        else if (rules_source_syntax(file, &language))
            sources[count++] = (struct source){file->path, syntax_names[language], file->content};
    }
    return count;
}

/* Models miscount lines but copy text well, so the line is found by searching for the quotation. */
static void add_location(json_t *finding, const struct subject *subject, const char *quote)
{
    for (size_t i = 0; *quote && i < subject->source_count; i++) {
        const struct source *source = &subject->sources[i];
        const char *found = memmem(source->text.data, source->text.size, quote, strlen(quote));
        if (!found)
            continue;
        json_int_t line = 1;
        for (const char *letter = source->text.data; letter < found; letter++)
            line += *letter == '\n';
        json_object_set_new(finding, "line", json_integer(line));
        if (source->path)
            json_object_set_new(finding, "file", json_of_text(source->path));
        return;
    }
}

static void form_opinion(const struct answer *answer, const struct subject *subject,
                         struct opinion *opinion)
{
    *opinion = (struct opinion){answer->level, answer->action, answer->confidence,
                                .findings = json_array()};
    (void)snprintf(opinion->reason, sizeof opinion->reason, "%s", answer->reason);
    if (answer->level == LEVEL_NONE || !answer->category)
        return;
    json_t *finding = json_pack("{s:s, s:s, s:s, s:n, s:o, s:s}", "rule", "model", "category",
                                answer->category, "level", level_names[answer->level], "line",
                                "message", json_of_text(answer->reason), "source", "llm");
    add_location(finding, subject, answer->quote);
    json_array_append_new(opinion->findings, finding);
}

static json_t *json_of_count(long long count)
{
    return count ? json_integer(count) : json_null();
}

static json_t *describe(const struct inquiry *inquiry, int64_t duration)
{
    json_t *report = json_pack("{s:s, s:o}", "status", inquiry->failure.kind ? "failed" : "ok",
                               "model", json_of_text(config.llm_model));
    if (inquiry->failure.kind) {
        auto_free char *description = failure_describe(&inquiry->failure);
        json_object_set_new(report, "error", json_of_text(description));
    } else {
        const struct answer *answer = &inquiry->answer;
        json_object_set_new(report, "level", json_string(level_names[answer->level]));
        json_object_set_new(report, "action", json_string(action_names[answer->action]));
        json_object_set_new(report, "reason", json_of_text(answer->reason));
    }
    json_object_set_new(report, "latency_ms", json_of_duration(duration));
    json_object_set_new(report, "prompt_tokens", json_of_count(inquiry->tokens.prompt));
    json_object_set_new(report, "completion_tokens", json_of_count(inquiry->tokens.completion));
    json_object_set_new(report, "parts", json_integer((json_int_t)inquiry->parts));
    return report;
}

json_t *llm_judge(const struct program *program, struct bytes context, struct opinion *ret)
{
    auto_free struct source *sources = xcalloc(program->file_count + 1, sizeof *sources);
    auto_buffer struct buffer network = {0};
    if (program->network.packages)
        buffer_format(&network, "pip's and npm's indexes%s",
                      program->network.allow.count ? ", " : "");
    add_pattern_list(&network, &program->network.allow);
    if (program->network.secrets.count)
        buffer_add_text(&network, ", logging in with the variables ");
    add_pattern_list(&network, &program->network.secrets);
    const struct subject subject = {context, sources, list_sources(program, sources),
                                    buffer_bytes(&network)};
    struct inquiry inquiry = {0};
    int64_t start = now_us();
    if (breaker_admits(&inquiry.failure)) {
        inquire(&subject, &inquiry);
        breaker_record(&inquiry);
        metric_observe(&latency, 0, now_us() - start);
        if (inquiry.failure.kind)
            log_warning("The model gave no verdict: %s", inquiry.failure.cause);
    }
    if (inquiry.failure.kind)
        metric_add(&failures, (int)(inquiry.failure.kind - FAILURE_TIMEOUT), 1);
    form_opinion(&inquiry.answer, &subject, ret);
    return describe(&inquiry, now_us() - start);
}

int llm_probe(struct error *err)
{
    int r = endpoint_open(err);
    if (r < 0)
        return r;
    struct inquiry probe;
    inquire_as_probe(&probe);
    endpoint_close();
    if (!probe.failure.kind)
        return 0;
    auto_free char *description = failure_describe(&probe.failure);
    return refuse(err, ERROR_UNAVAILABLE, "%s", description);
}
