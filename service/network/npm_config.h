/* Reads the settings that `npm install` would use on this host, for the user that the service runs
 * as, outside any project. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"

/* Adds each setting that is in force to an object of strings. */
int npm_config_read(json_t *settings, struct error *err);

/* Adds the settings of one file, with each ${VARIABLE} filled in. The values of a list, which is
 * written NAME[]=VALUE, become lines. Like npm, it finds no fault with any text. */
void npm_config_parse(struct bytes text, json_t *settings);
