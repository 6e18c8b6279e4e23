/* The fields of an /execute body that carry bytes: `stdin` and `files`. */
#pragma once

#include "schema/fields.h"
#include "schema/request.h"

/* Moves `buffer` into the request, and returns its bytes. */
struct bytes request_keep(struct job_request *request, struct buffer *buffer);

int request_read_stdin(struct job_request *request, struct error *err);
int request_read_files(struct job_request *request, struct error *err);
/* Whether the files fit with each other, the code and the limits. `main_file` is where the code
 * will be written, or NULL. */
int request_check_files(const struct program *program, const char *main_file, struct error *err);
