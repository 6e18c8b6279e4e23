#include "environments/answers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { MAX_NAMES_LISTED = 8 };

json_t *json_of_environment(const struct environment_record *record)
{
    bool is_usable = record->version.directory != NULL;
    json_t *installed = is_usable ? json_deep_copy(record->version.installed) : json_object();
    return json_pack("{s:s, s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:o}", "name", record->name,
                     "status", record->status, "usable", is_usable, "packages",
                     json_deep_copy(record->packages), "installed", installed, "error",
                     json_of_text(record->error), "log", json_of_text(record->log), "created_at",
                     json_of_time(record->created_at), "updated_at",
                     json_of_time(record->updated_at));
}

int refuse_unknown_environment(const char *name, const struct strings *known, enum error_kind kind,
                               struct error *err)
{
    auto_buffer struct buffer list = {0};
    for (size_t i = 0; i < known->count && i < MAX_NAMES_LISTED; i++)
        buffer_format(&list, "%s%s", i ? ", " : "these exist: ", known->items[i]);
    if (known->count > MAX_NAMES_LISTED)
        buffer_add_text(&list, " and more; see GET /environments");
    const char *advice = known->count ? list.data : "none exists yet; see PUT /environments/{name}";
    if (kind == ERROR_NOT_FOUND)
        return refuse(err, kind, "There is no environment named \"%.80s\"; %s", name, advice);
    return refuse_field(err, "environment", "there is no environment named \"%.80s\"; %s", name,
                        advice);
}

int refuse_unusable_environment(const char *name, bool is_building, const char *fault,
                                struct error *err)
{
    auto_free char *reason =
        is_building
            ? xformat("is still being built; GET /environments/%s?wait_ms=60000 waits for it", name)
        : fault ? xformat("cannot be used: %s; it must be built again with PUT /environments/%s",
                          fault, name)
                : xformat("failed to build; GET /environments/%s has the log", name);
    return as_failure(error_set(err, ERROR_CONFLICT, 0, "environment", "\"%s\" %s", name, reason));
}
