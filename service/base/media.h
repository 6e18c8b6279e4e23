#pragma once

#include <stdbool.h>

/* The media type by the name's extension; failing that, by whether the content is text. */
const char *media_type_of(const char *path, bool is_text);
