/* Collects what a build prints, as UTF-8 of bounded size and without the operator's credentials.
 * Each line is redacted whole before the log is cut to size, so no cut leaves half a secret. */
#pragma once

#include "base/buffer.h"
#include "base/strings.h"
#include "exec/streams.h"

/* Adds the credentials in a URL, in each form that a tool might print. The scheme is optional. */
void secrets_add_of_url(struct strings *secrets, const char *url);
void secrets_add_of_netrc(struct strings *secrets, const char *text);

/* Appends `text`, with **** for each secret and for the user and password of any URL. */
void secrets_redact(const struct strings *secrets, struct bytes text, struct buffer *out);

struct build_log {
    struct strings secrets;
    struct buffer unfinished_line;
    struct capture kept;
};

#define BUILD_LOG_INIT            \
    {                             \
        .kept = {.limit = 65536 } \
    }

void build_log_add(struct build_log *log, struct bytes output);
/* Returns the start of the log, as far as it has arrived. */
struct bytes build_log_so_far(const struct build_log *log);
/* Frees the log and returns its text, which the caller frees. An unfinished line is left out. */
char *build_log_end(struct build_log *log);
