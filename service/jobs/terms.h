/* On what terms a job or a batch was accepted. They are stored with it, so that a server with other
 * flags still runs it as it was promised. */
#pragma once

#include <jansson.h>

#include "keys/caller.h"

struct terms {
    struct caller caller;
    struct limits limits; /* for those that its body leaves out */
    bool async, paced;
    bool stop_on_failure; /* of a batch */
    size_t batch_size;    /* 0 for a single job */
};

json_t *json_of_terms(const struct terms *terms);
/* False if `stored` is not what json_of_terms() makes. */
bool terms_parse(json_t *stored, struct terms *ret);
