#include "jobs/defaults.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/budget.h"

struct batch_defaults *batch_defaults_create(int64_t number, const struct submit_options *options,
                                             json_t *body)
{
    struct batch_defaults *defaults = NEW(struct batch_defaults);
    *defaults =
        (struct batch_defaults){1, number, *options, json_incref(body), decode_defaults(body)};
    return defaults;
}

struct batch_defaults *batch_defaults_retain(struct batch_defaults *defaults)
{
    defaults->references++;
    return defaults;
}

void batch_defaults_release(struct batch_defaults *defaults)
{
    if (!defaults || --defaults->references > 0)
        return;
    json_decref(defaults->body);
    json_decref(defaults->decoded);
    budget_give(&body_budget, defaults->held_bytes);
    free(defaults);
}

int batch_defaults_parse(const struct batch_defaults *defaults, json_t *own,
                         struct job_request **ret, struct error *err)
{
    json_auto_t *merged = merge_decoded(defaults->body, defaults->decoded, own);
    return job_request_parse(merged, REQUEST_BATCH_JOB, &defaults->options.caller,
                             &defaults->options.limits, ret, err);
}
