/* The options with which a job or a batch was accepted. They are stored with it, so that a server
 * with other flags still runs it as it was promised. */
#pragma once

#include <jansson.h>

#include "keys/caller.h"

struct submit_options {
    struct caller caller;
    struct limits limits; /* for those that its body leaves out */
    bool async, is_bulk;
    bool stop_on_failure; /* of a batch */
    size_t batch_size;    /* 0 for a single job */
};

json_t *json_of_submit_options(const struct submit_options *options);
/* False if `stored` is not what json_of_submit_options() makes. */
bool submit_options_parse(json_t *stored, struct submit_options *ret);
