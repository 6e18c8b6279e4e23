/* The hooks in a Python process report through a stream of wire fields, each holding the fields of
 * one report. The program can forge them, and so they say nothing that it could not print.
 *
 *   "error"   TYPE MESSAGE LINE        the uncaught exception; LINE is 0 if unknown
 *   "result"  (MEDIA_TYPE CONTENT)...  a rich value; images and PDF as raw bytes
 *   "done"    EXIT_CODE                the end of a call in an interpreter that lives on
 */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"

enum { RESULTS_MAX = 100, RESULTS_MAX_BYTES = 16 << 20 };

struct reports {
    json_t *results; /* This is a borrowed array, which results are appended to. */
    json_t *error;
    bool is_done;
    int exit_code;
    size_t results_dropped;

    size_t result_bytes;
    struct buffer partial;
    size_t bytes_to_skip; /* This much is still to come of a report that is too large. */
};

void reports_add(struct reports *reports, struct bytes received);
/* Forgets a report that has not arrived whole, when its stream ends. */
void reports_restart(struct reports *reports);
void reports_free(struct reports *reports);
