#include "jobs/submit_options.h"

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"

/* Released stores hold these names, so "paced" stands for `is_bulk`. */
#define STORED_FORMAT "{s:s, s:s, s:s, s:I, s:o, s:b, s:b, s:b, s:I}"

json_t *json_of_submit_options(const struct submit_options *options)
{
    const struct caller *caller = &options->caller;
    return json_pack(STORED_FORMAT, "owner", caller->owner, "role", role_names[caller->role],
                     "analysis", analysis_mode_names[caller->analysis], "max_running",
                     (json_int_t)caller->max_running, "limits", json_of_limits(&options->limits),
                     "async", options->async, "paced", options->is_bulk, "stop_on_failure",
                     options->stop_on_failure, "batch_size", (json_int_t)options->batch_size);
}

bool submit_options_parse(json_t *stored, struct submit_options *ret)
{
    const char *owner = "", *role_name = "", *mode_name = "";
    json_int_t max_running = 0, batch_size = 0;
    json_t *limits = NULL;
    int async = 0, is_bulk = 0, stop_on_failure = 0;
    if (json_unpack(stored, STORED_FORMAT, "owner", &owner, "role", &role_name, "analysis",
                    &mode_name, "max_running", &max_running, "limits", &limits, "async", &async,
                    "paced", &is_bulk, "stop_on_failure", &stop_on_failure, "batch_size",
                    &batch_size) < 0)
        return false;
    int role = name_index(role_names, role_name), mode = name_index(analysis_mode_names, mode_name);
    if (role < 0 || mode < 0)
        return false;

    *ret = (struct submit_options){
        .caller = {.role = role, .analysis = mode, .max_running = max_running},
        .async = async,
        .is_bulk = is_bulk,
        .stop_on_failure = stop_on_failure,
        .batch_size = (size_t)batch_size,
    };
    (void)snprintf(ret->caller.owner, sizeof ret->caller.owner, "%s", owner);
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        /* A job may have been queued by a release that did not have this limit. */
        const json_t *value = json_object_get(limits, limit_names[limit]);
        ret->limits.of[limit] = value ? json_integer_value(value) : config.default_limits.of[limit];
    }
    return true;
}
