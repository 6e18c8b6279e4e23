/* What `pip install` would be told on this host, for the user that the service runs as. Settings
 * are named as their variables are: `index-url` in a file is PIP_INDEX_URL. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

/* Puts NAME=VALUE for each setting of pip's files and variables, in pip's order of precedence. */
void pip_config_read(struct strings *settings);
/* The same for one section of one file. What is malformed is skipped. */
void pip_config_parse(struct bytes text, const char *section, struct strings *settings);

/* `path` in that user's home; to free(). */
char *path_in_home(const char *path);
