#pragma once

#include <stdbool.h>

/* Chooses a media type by the name's extension or, failing that, by whether the content is text. */
const char *media_type_of(const char *path, bool is_text);
