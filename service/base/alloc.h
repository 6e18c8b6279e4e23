/* These allocators end the process when memory runs out. Budgets limit what a request can make the
 * service allocate, so running out is a fault of the host, and a restart loses no accepted job. */
#pragma once

#include <stddef.h>

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
/* Returns a copy of `size` bytes, followed by a NUL. */
__attribute__((returns_nonnull)) char *xmemdup(const void *data, size_t size);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *xformat(const char *format, ...);

#define NEW(type) ((type *)xcalloc(1, sizeof(type)))
