/* Parses JSON as clients send it. These are pure functions of untrusted bytes. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum { JSON_NODE_BYTES = 128 }; /* A parsed key or value takes about this much, beside its text. */

/* Estimates the memory of the parsed value, which can be 80 times the text's size. It refuses text
 * with too many values, or nested too deeply, so call it before json_text_parse(). */
int json_text_measure(struct bytes text, int64_t *ret_bytes, struct error *err);

/* ERROR_INVALID_JSON names the line and column. A BOM is skipped; a repeated key is refused. */
int json_text_parse(struct bytes text, json_t **ret, struct error *err);

/* Refuses UTF-16 and UTF-32, by name, as an error of this kind. */
int refuse_wide_text(struct bytes text, enum error_kind kind, struct error *err);
