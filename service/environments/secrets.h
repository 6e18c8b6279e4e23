/* Finding the credentials in the operator's settings, and taking them out of text. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"

/* Adds those of a URL, whose scheme may be missing, in each form that a tool might print. */
void secrets_add_of_url(struct strings *secrets, const char *url);
void secrets_add_of_netrc(struct strings *secrets, const char *text);

/* Appends `text`, with **** for each secret and for the user and password of any URL. */
void secrets_redact(const struct strings *secrets, struct bytes text, struct buffer *out);

/* To free(). */
char *percent_decoded(struct bytes text);
