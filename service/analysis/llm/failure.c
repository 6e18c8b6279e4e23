#include "analysis/llm/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"

const char *const failure_kind_names[] = {
    [FAILURE_NONE] = "none",
    [FAILURE_TIMEOUT] = "timeout",
    [FAILURE_CONNECTION] = "connection",
    [FAILURE_CREDENTIALS] = "credentials",
    [FAILURE_QUOTA] = "quota",
    [FAILURE_STATUS] = "status",
    [FAILURE_REJECTED] = "rejected",
    [FAILURE_TOO_LONG] = "too_long",
    [FAILURE_REPLY] = "reply",
    [FAILURE_SUSPENDED] = "suspended",
    [FAILURE_ABORTED] = "aborted",
    NULL,
};

bool failure_set(struct failure *failure, enum failure_kind kind, const char *format, ...)
{
    *failure = (struct failure){.kind = kind};
    va_list args;
    va_start(args, format);
    (void)vsnprintf(failure->cause, sizeof failure->cause, format, args);
    va_end(args);
    return false;
}

char *failure_describe(const struct failure *failure)
{
    return xformat("%s%s%s", failure->cause, *failure->detail ? ": " : "", failure->detail);
}
