/* Inflates a gzip body piece by piece, in constant memory. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct gzip;
typedef int gzip_writer(void *context, struct bytes piece, struct error *err);

struct gzip *gzip_new(gzip_writer *write, void *context);
int gzip_add(struct gzip *gzip, struct bytes piece, struct error *err);
/* Fails unless the body was whole. */
int gzip_finish(const struct gzip *gzip, struct error *err);
/* It accepts NULL. */
void gzip_free(struct gzip *gzip);
