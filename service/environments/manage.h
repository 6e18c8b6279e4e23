/* Creates and deletes a single host's environments, which catalog.h lists. environments.h describes
 * each function. */
#pragma once

#include <jansson.h>

#include "base/error.h"

int manage_start(struct error *err);
void manage_stop(void);
int manage_put(const char *name, json_t *packages, json_t **ret, struct error *err);
int manage_delete(const char *name, struct error *err);
