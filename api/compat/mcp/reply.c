#include "api/compat/mcp/reply.h"

#include <endian.h>
#include <stdarg.h>

#include "api/compat/job_report.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

enum { LINE_MOST_BYTES = 2000, IMAGE_MOST_PIXELS_A_SIDE = 8000 };

void reply_add_line(struct reply *reply, const char *format, ...)
{
    char line[LINE_MOST_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    report_add_line(&reply->text, bytes_of(line));
}

void reply_add_excerpt(struct reply *reply, struct bytes text, size_t most)
{
    if (text.size <= most) {
        report_add_line(&reply->text, text);
        return;
    }
    struct bytes start = utf8_prefix(text, most / 2);
    struct bytes end = bytes_after(text, utf8_prefix(text, text.size - most / 2).size);
    report_add_line(&reply->text, start);
    reply_add_line(reply,
                   "[... %zu bytes are left out here. To see them, print a smaller part ...]",
                   text.size - start.size - end.size);
    report_add_line(&reply->text, end);
}

/* By content, since a model's API refuses the whole conversation over one mislabelled image. */
const char *image_type_of(struct bytes start)
{
    static const struct {
        size_t offset;
        const char *signature, *type;
    } formats[] = {
        {0, "\x89PNG\r\n\x1a\n", "image/png"},
        {0, "\xff\xd8\xff", "image/jpeg"},
        {0, "GIF87a", "image/gif"},
        {0, "GIF89a", "image/gif"},
        {8, "WEBPVP8", "image/webp"},
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (start.size > formats[i].offset &&
            bytes_start_with(bytes_after(start, formats[i].offset), formats[i].signature))
            return formats[i].type;
    return NULL;
}

/* A long, plain chart can be few bytes and still too many pixels. */
static bool is_oversized_png(const char *type, struct bytes image)
{
    enum { SIDES_OFFSET = 16 };
    uint32_t sides[2];
    if (strcmp(type, "image/png") != 0 || image.size < SIDES_OFFSET + sizeof sides)
        return false;
    memcpy(sides, image.data + SIDES_OFFSET, sizeof sides);
    return be32toh(sides[0]) > IMAGE_MOST_PIXELS_A_SIDE ||
           be32toh(sides[1]) > IMAGE_MOST_PIXELS_A_SIDE;
}

void reply_add_image(struct reply *reply, struct bytes image)
{
    const char *type = image_type_of(image);
    if (!type) {
        reply_add_line(reply, "[An image is left out: it is not a PNG, JPEG, GIF or WebP.]");
    } else if (json_array_size(reply->images) == REPLY_MOST_IMAGES) {
        reply_add_line(reply, "[An image is left out: a call shows at most %d.]",
                       REPLY_MOST_IMAGES);
    } else if (reply->image_bytes + image.size > REPLY_MOST_IMAGE_BYTES ||
               is_oversized_png(type, image)) {
        reply_add_line(reply,
                       "[An image is left out: a call shows %d MiB in all, and %d pixels a side. "
                       "Make it smaller.]",
                       REPLY_MOST_IMAGE_BYTES >> 20, IMAGE_MOST_PIXELS_A_SIDE);
    } else {
        reply->image_bytes += image.size;
        reply->images = reply->images ? reply->images : json_array();
        (void)json_array_append_new(reply->images,
                                    json_pack("{s:s, s:o, s:s}", "type", "image", "data",
                                              json_of_base64(image), "mimeType", type));
    }
}

void reply_set_value(struct reply *reply, json_t *value)
{
    reply->value = value;
    json_add_to(&reply->text, value, 0);
}

json_t *reply_finish(struct reply *reply)
{
    json_t *content = json_array();
    if (reply->text.size)
        (void)json_array_append_new(content, json_pack("{s:s, s:o}", "type", "text", "text",
                                                       json_of_bytes(buffer_bytes(&reply->text))));
    if (reply->images)
        (void)json_array_extend(content, reply->images);
    json_t *result = json_pack("{s:o, s:b, s:o*}", "content", content, "isError", reply->is_error,
                               "structuredContent", reply->value);
    json_decref(reply->images);
    buffer_free(&reply->text);
    *reply = (struct reply){0};
    return result;
}
