#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int error_set(struct error *err, enum error_kind kind, int errnum, const char *field,
              const char *format, ...)
{
    /* The error is built in a copy, because the arguments may point into `err` itself. */
    struct error fresh = {.kind = kind};
    size_t used = 0;
    if (field) {
        (void)snprintf(fresh.field, sizeof fresh.field, "%s", field);
        used = (size_t)snprintf(fresh.message, sizeof fresh.message, "%s: ", fresh.field);
    }
    va_list args;
    va_start(args, format);
    errno = errnum;
    (void)vsnprintf(fresh.message + used, sizeof fresh.message - used, format, args);
    va_end(args);
    *err = fresh;
    return errnum > 0 ? -errnum : -EINVAL;
}

void error_add_context(struct error *err, const char *format, ...)
{
    char context[256];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(context, sizeof context, format, args);
    va_end(args);

    struct error wrapped;
    (void)error_set(&wrapped, err->kind, 0, NULL, "%s: %s", context, err->message);
    memcpy(err->message, wrapped.message, sizeof err->message);
}
