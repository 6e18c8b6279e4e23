/* Reads the settings that `pip install` would use on this host, for the user that the service runs
 * as. Each is named like its variable: `index-url` in a file becomes PIP_INDEX_URL. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

/* Adds NAME=VALUE to `settings` for each setting that is in force. Like pip, it fails on a
 * malformed file: skipping one could send a build to an index that the operator had replaced. */
int pip_config_read(struct strings *settings, struct error *err);

/* Parses one file into {SECTION: {NAME: VALUE}}. An error gives the line's number and never its
 * text, which may hold a password. */
int pip_config_parse(struct bytes text, json_t **ret, struct error *err);

/* Replaces a leading "~" or "~user" with that home directory. The caller frees the result. */
char *expand_home(const char *path);

/* Cuts the next word from the text of a .netrc file. Returns NULL once `*rest` is NULL. */
const char *netrc_next_word(char **rest);
