#include "analysis/llm/llm.h"

#include <inttypes.h>

#include "analysis/llm/breaker.h"
#include "analysis/llm/endpoint.h"
#include "analysis/rules/rules.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"

METRIC(latency, .name = "cordon_llm_duration_seconds",
       .help = "Time to the model's verdict or failure, with all parts and retries",
       .type = METRIC_HISTOGRAM);
METRIC(failures, .name = "cordon_llm_failures_total", .help = "Analyses that the model failed",
       .type = METRIC_COUNTER, .label = "cause", .values = failure_kind_names + FAILURE_TIMEOUT);

static char version[SHA256_HEX_SIZE];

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
    breaker_stop();
    endpoint_close();
}

const char *llm_version(void)
{
    return version;
}

bool llm_is_failing(void)
{
    return breaker_sees_failure();
}

/* `sources` has room for the code and every file. Returns how many it then holds. */
static size_t list_sources(const struct program *program, struct source *sources)
{
    size_t count = 0;
    sources[count++] = (struct source){NULL, language_name(program->language), program->code};
    for (size_t i = 0; i < program->file_count; i++) {
        const struct input_file *file = &program->files[i];
        enum language language;
        if (rules_source_language(file, &language))
            sources[count++] = (struct source){file->path, language_name(language), file->content};
    }
    return count;
}

/* Models miscount lines but copy well, so the line is where their quotation stands. */
static void locate(json_t *finding, const struct subject *subject, const char *quote)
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
    locate(finding, subject, answer->quote);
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
    const struct subject subject = {context, sources, list_sources(program, sources)};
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
