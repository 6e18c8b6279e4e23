#include "api/compat/one_shot.h"

#include "api/http/routes/job_calls.h"

void one_shot_free(struct one_shot *run)
{
    job_result_free(&run->result);
    job_release(run->job);
}

struct job_request *one_shot_request(const struct request *request, const char *protocol)
{
    struct job_request *asked =
        job_request_new(REQUEST_EXECUTE, &request->caller, &config.default_limits);
    asked->metadata = protocol_metadata(protocol);
    asked->inline_bytes = 0;
    asked->program.limits.of[LIMIT_OUTPUT_BYTES] = config.max_limits.of[LIMIT_OUTPUT_BYTES];
    return asked;
}

int one_shot_read_language(struct fields sent, const char *protocol, const char *own,
                           const struct language **ret, struct error *err)
{
    auto_strings struct strings known = {0}, names = {0};
    language_protocol_names(protocol, &known);
    for (size_t i = 0; i < known.count; i++) {
        strings_add(&names, known.items[i]);
        if (own && language_of_protocol(protocol, known.items[i]) == language_default())
            strings_add(&names, own);
    }
    if (!names.count)
        return refuse_field(err, "language", "no language's file names this protocol");
    int chosen = 0;
    int r = field_require(sent, "language", err);
    if (r >= 0)
        r = field_choice(sent, "language", (const char *const *)names.items, &chosen, err);
    if (r < 0)
        return r;
    const struct language *language = language_of_protocol(protocol, names.items[chosen]);
    *ret = language ? language : language_default();
    return 0;
}

int one_shot_run(struct request *request, struct job_request *asked, bool is_bulk,
                 struct one_shot *ret, struct error *err)
{
    struct submission submission = {
        .request = asked, .held_bytes = &request->held_bytes, .is_bulk = is_bulk};
    struct hangup hangup = hangup_of(request);
    int r = jobs_execute(&submission, &hangup, &ret->job, err);
    if (r < 0)
        return r;
    request_log_id(request, job_id(ret->job));
    return read_result(request, ret->job, &ret->result, err);
}
