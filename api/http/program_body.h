/* The body of /execute and its kin: JSON, or with ?language= the program as it is. */
#pragma once

#include "api/http/request.h"

/* For such a route's `parameters`. */
extern const char *const program_parameters[];

/* Either form, as the JSON form. */
int body_program(struct request *request, json_t **ret, struct error *err);

/* The JSON form of a raw program and its query. A value of the wrong type stays a string, to be
 * refused along with those of any other body. Pure. */
int program_from_raw(struct bytes code, json_t *query, json_t **ret, struct error *err);
