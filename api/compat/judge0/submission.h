/* Turns a submission into a job's request. */
#pragma once

#include "api/compat/judge0/languages.h"
#include "api/http/server/request.h"
#include "schema/request.h"

/* A multi-file program's `compile` script is copied to this name, under which it is analysed. */
#define COMPILE_SCRIPT ".compile.sh"

struct submission_form {
    struct request *request; /* It holds the memory of unpacked files. */
    enum flavor flavor;
    bool is_base64;
    enum request_use use;
    bool async; /* A submission that has a callback is asynchronous in any case. */
};

/* Gives either a finished request, or Judge0's body of a 422, which lists the faults by field. It
 * fails only for a reason that is not the submission's, such as a want of memory. */
int submission_read(const struct submission_form *form, const json_t *sent,
                    struct job_request **ret, json_t **ret_faults, struct error *err);

/* Splits a line into words as a shell does, but expands nothing. As in Judge0, a shell's operators
 * are dropped. Returns false if a quote is left open. */
bool split_arguments(const char *line, struct strings *words);
