#include "api/compat/e2b/entries.h"

#include <errno.h>

#include "api/compat/e2b/paths.h"
#include "base/cleanup.h"
#include "base/json.h"

static const struct entry_kind {
    const char *type;
    char letter;
} regular = {"FILE_TYPE_FILE", '-'}, directory = {"FILE_TYPE_DIRECTORY", 'd'},
  symbolic = {"FILE_TYPE_SYMLINK", 'L'};

static const struct entry_kind *kind_of(mode_t mode)
{
    if (S_ISLNK(mode))
        return &symbolic;
    return S_ISDIR(mode) ? &directory : &regular;
}

static json_t *describe_permissions(mode_t mode)
{
    char text[] = "?rwxrwxrwx";
    text[0] = kind_of(mode)->letter;
    for (int i = 1; text[i]; i++)
        if (!(mode & (S_IRUSR >> (i - 1))))
            text[i] = '-';
    return json_string(text);
}

json_t *e2b_describe_metadata(json_t *attributes)
{
    json_auto_t *metadata = json_object();
    const char *name;
    json_t *value;
    json_object_foreach(attributes, name, value)
    {
        if (bytes_start_with(bytes_of(name), E2B_ATTRIBUTE_PREFIX))
            (void)json_object_set(metadata, name + strlen(E2B_ATTRIBUTE_PREFIX), value);
    }
    return json_object_size(metadata) ? json_incref(metadata) : NULL;
}

json_t *e2b_describe_entry(const struct file_entry *entry)
{
    mode_t mode = entry->status.st_mode;
    return json_pack(
        "{s:o, s:o, s:s, s:o, s:i, s:o, s:s, s:s, s:o, s:o*, s:o*}", "name",
        json_of_text(e2b_last_name(entry->path)), "path", json_of_text(entry->path), "type",
        kind_of(mode)->type, "size", json_sprintf("%jd", (intmax_t)entry->status.st_size), "mode",
        (int)(mode & ACCESSPERMS), "permissions", describe_permissions(mode), "owner", "user",
        "group", "user", "modifiedTime", json_of_time(file_modified_at(&entry->status)),
        "symlinkTarget", entry->link_target ? json_of_text(entry->link_target) : NULL, "metadata",
        e2b_describe_metadata(entry->attributes));
}

int e2b_file_result(int result, struct error *err)
{
    static const int unusable[] = {EROFS, EACCES, EPERM, EEXIST, ENOTEMPTY, ETXTBSY, E2BIG};
    for (size_t i = 0; i < COUNT_OF(unusable); i++)
        if (result == -unusable[i] && err->kind != ERROR_INTERNAL)
            err->kind = ERROR_INVALID_REQUEST;
    return result;
}
