/* A tool's result as it is put together: one text, and then the images. All of it goes into a
 * model's context, so whatever a program controls is bounded. */
#pragma once

#include <jansson.h>

#include "api/http/server/request.h"
#include "jobs/jobs.h"

enum { REPLY_MAX_IMAGES = 8, REPLY_MAX_IMAGE_BYTES = 3 << 20 };

/* A zeroed reply is empty. */
struct reply {
    struct buffer text;
    json_t *images, *value;
    size_t image_bytes;
    bool is_error;
};

/* These start a new line if need be, and end theirs. */
void reply_add_line(struct reply *reply, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Past `max` bytes, the start and the end are kept around a line that says so. */
void reply_add_excerpt(struct reply *reply, struct bytes text, size_t max);

/* Returns the media type if these are the first bytes of an image that models take, or NULL. */
const char *image_type_of(struct bytes start);
/* Adds an image, or else a line that says why not. */
void reply_add_image(struct reply *reply, struct bytes image);

/* Takes over an object, which becomes the structured content, and the text. */
void reply_set_value(struct reply *reply, json_t *value);

/* Tells a model all that it needs to know of a job that has ended. */
int reply_add_job(struct reply *reply, struct request *request, struct job *job, struct error *err);

/* Returns the result of tools/call, and frees the reply. */
json_t *reply_finish(struct reply *reply);
/* Marks the reply as an error, and gives the reason in terms of the tools. */
void reply_add_refusal(struct reply *reply, const struct error *err, bool is_about_session);
