/* Functions that can fail return a negative errno and fill a `struct error` with a sentence for a
 * person. Outputs named `ret` or `ret_*` are written only on success. */
#pragma once

/* Each kind corresponds to one problem code of the API. */
enum error_kind {
    ERROR_INTERNAL,
    ERROR_INVALID_JSON,
    ERROR_INVALID_REQUEST,
    ERROR_UNAUTHORIZED,
    ERROR_FORBIDDEN,
    ERROR_NOT_FOUND,
    ERROR_METHOD_NOT_ALLOWED,
    ERROR_CONFLICT,
    ERROR_TOO_LARGE,
    ERROR_BUSY,
    ERROR_UNAVAILABLE,
};

struct error {
    enum error_kind kind;
    char field[128]; /* The request field at fault, or "". */
    /* The text is inline, so that failing needs no allocation. It may be cut inside a UTF-8
     * character. */
    char message[768];
};

int error_set(struct error *err, enum error_kind kind, int errnum, const char *field,
              const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Lets compilers and analysers see that a failure is never zero. */
static inline int as_failure(int result)
{
    return result < 0 ? result : -1;
}

/* Reports a fault of the service or the host, and returns -errnum. `%m` prints `errnum`. */
#define fail(err, errnum, ...) as_failure(error_set(err, ERROR_INTERNAL, errnum, NULL, __VA_ARGS__))

/* Refuses a request, with a reason that its caller may read. */
#define refuse(err, kind, ...) as_failure(error_set(err, kind, 0, NULL, __VA_ARGS__))

/* Refuses a request as ERROR_INVALID_REQUEST, with the message "FIELD: …". */
#define refuse_field(err, field, ...) \
    as_failure(error_set(err, ERROR_INVALID_REQUEST, 0, field, __VA_ARGS__))

/* Puts "CONTEXT: " before the message. */
void error_add_context(struct error *err, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
