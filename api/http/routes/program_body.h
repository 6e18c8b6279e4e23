/* The body of /execute, /analyze or a session call is JSON or, with ?language=, the program itself.
 * Such a route takes `program_parameters` as its query parameters. */
#pragma once

#include "api/http/server/request.h"
#include "schema/request.h"

/* Reads either form, and gives the JSON form. */
int body_program(struct request *request, json_t **ret, struct error *err);

/* Gives the JSON form of a raw program and its query, which must have "language". This is a pure
 * function of untrusted input. */
int program_from_raw(struct bytes code, json_t *query, bool from_curl, json_t **ret,
                     struct error *err);
