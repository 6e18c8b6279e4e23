/* What the API says of environments, whether one host keeps them or several replicas do. */
#pragma once

#include "base/strings.h"
#include "store/environments.h"

/* It is shown as usable if the record has a version. */
json_t *json_of_environment(const struct environment_record *record);

/* `known` has the names that exist. `kind` is ERROR_NOT_FOUND, or ERROR_INVALID_REQUEST for a name
 * in the field "environment". */
int refuse_unknown_environment(const char *name, const struct strings *known, enum error_kind kind,
                               struct error *err);
/* `fault` says what is wrong with its version, and is NULL if it has none. */
int refuse_unusable_environment(const char *name, bool is_building, const char *fault,
                                struct error *err);
