#include "exec/reports.h"

#include <sys/param.h>

#include "base/json.h"
#include "base/text.h"
#include "base/wire.h"

enum { TYPE_MAX_BYTES = 200, MESSAGE_MAX_BYTES = 8192 };

static void read_error(struct reports *reports, struct wire_reader *fields)
{
    struct bytes type = utf8_prefix(wire_read(fields), TYPE_MAX_BYTES);
    struct bytes message = utf8_prefix(wire_read(fields), MESSAGE_MAX_BYTES);
    int64_t line = wire_read_integer(fields);
    if (fields->broken)
        return;
    json_decref(reports->error);
    reports->error =
        json_pack("{s:o, s:o, s:o}", "type", json_of_bytes(type), "message", json_of_bytes(message),
                  "line", line > 0 && line <= INT32_MAX ? json_integer(line) : json_null());
}

static bool is_media_type(struct bytes type)
{
    return type.size <= TYPE_MAX_BYTES && bytes_contain(type, "/") &&
           strspn(type.data, "abcdefghijklmnopqrstuvwxyz0123456789/+.-") == type.size;
}

static bool is_binary(struct bytes type)
{
    return (bytes_start_with(type, "image/") && !bytes_end_with(type, "+xml")) ||
           bytes_equal(type, bytes_of("application/pdf"));
}

static void read_result(struct reports *reports, struct wire_reader *fields)
{
    enum { MAX_FORMS = 16 };
    size_t size = fields->rest.size;
    if (json_array_size(reports->results) >= RESULTS_MAX ||
        reports->result_bytes + size > RESULTS_MAX_BYTES) {
        reports->results_dropped++;
        return;
    }
    json_auto_t *forms = json_object();
    for (int i = 0; i < MAX_FORMS && fields->rest.size; i++) {
        struct bytes type = wire_read(fields), content = wire_read(fields);
        if (!fields->broken && is_media_type(type))
            (void)json_object_set_new(forms, type.data,
                                      is_binary(type) ? json_of_base64(content)
                                                      : json_of_bytes(content));
    }
    if (fields->broken || !json_object_size(forms))
        return;
    reports->result_bytes += size;
    (void)json_array_append(reports->results, forms);
}

static void read_done(struct reports *reports, struct wire_reader *fields)
{
    reports->exit_code = (int)(wire_read_integer(fields) & 0xff);
    reports->is_done = true;
}

static void read_report(struct reports *reports, struct bytes report)
{
    struct wire_reader fields = {report};
    const char *kind = wire_read_text(&fields);
    if (!strcmp(kind, "error"))
        read_error(reports, &fields);
    else if (!strcmp(kind, "result"))
        read_result(reports, &fields);
    else if (!strcmp(kind, "done"))
        read_done(reports, &fields);
}

void reports_add(struct reports *reports, struct bytes received)
{
    buffer_add(&reports->partial, received.data, received.size);
    struct bytes rest = buffer_bytes(&reports->partial);
    for (;;) {
        size_t skipped = MIN(reports->bytes_to_skip, rest.size);
        reports->bytes_to_skip -= skipped;
        rest = bytes_after(rest, skipped);

        size_t size = wire_field_size(rest);
        if (size > RESULTS_MAX_BYTES) {
            reports->bytes_to_skip = size;
            reports->results_dropped++;
        } else if (size && size <= rest.size) {
            read_report(reports, wire_read(&(struct wire_reader){rest}));
            rest = bytes_after(rest, size);
        } else {
            break;
        }
    }
    buffer_drop_front(&reports->partial, reports->partial.size - rest.size);
}

void reports_restart(struct reports *reports)
{
    buffer_free(&reports->partial);
    reports->bytes_to_skip = 0;
}

void reports_free(struct reports *reports)
{
    reports_restart(reports);
    json_decref(reports->error);
    reports->error = NULL;
}
