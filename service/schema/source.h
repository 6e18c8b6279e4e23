/* What happens to source code on its way to the service: a model wraps it in Markdown, or
 * `curl -d @FILE` strips its newlines. */
#pragma once

#include "base/buffer.h"
#include "languages/language.h"

/* If `text` is one Markdown fence with only white space around it, appends what is inside to `out`
 * and returns true. */
bool unfence(struct bytes text, struct buffer *out);

/* Joined lines usually end in a syntax error, but some run and silently do something else. If
 * `code` may be such a program, this returns a phrase that says why, such as "has a comment".
 * Otherwise it returns NULL.
 *
 * A comment counts whoever sent it. The other signs are common in programs that really are one
 * line, so they count only `from_curl`. */
const char *sign_of_joined_lines(struct bytes code, const struct language *language,
                                 bool from_curl);
