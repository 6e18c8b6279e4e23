#include "network/gateway/mirror/routes.h"

#include <ctype.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "network/urls.h"

static bool consists_of(const char *text, size_t size, const char *marks)
{
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)text[i]) && !strchr(marks, text[i]))
            return false;
    return size > 0;
}

bool is_plain_file_name(const char *name)
{
    return strlen(name) < FILE_NAME_SIZE && consists_of(name, strlen(name), "._-+!~");
}

void normalize_python_name(char *name)
{
    char *out = name;
    for (const char *at = name; *at; at++)
        if (!strchr("._-", *at))
            *out++ = (char)tolower((unsigned char)*at);
        else if (out == name || out[-1] != '-')
            *out++ = '-';
    *out = '\0';
}

/* Returns the size of the name that `path` starts with, or 0. The first character rules out "..",
 * and a registry's own routes, which start with "-" or "_". */
static size_t name_size(const char *path, bool is_scoped)
{
    size_t size = strcspn(path, "/");
    bool starts_well = isalnum((unsigned char)*path) || (is_scoped && *path == '_');
    return starts_well && consists_of(path, size, "._-") ? size : 0;
}

static size_t npm_name_size(const char *path)
{
    if (*path != '@')
        return name_size(path, false);
    size_t scope = name_size(path + 1, true);
    size_t name = scope && path[scope + 1] ? name_size(path + scope + 2, true) : 0;
    return name ? scope + 2 + name : 0;
}

bool route_parse(bool is_npm, const char *target, struct route *ret)
{
    const char *prefix = is_npm ? "/" : "/simple/", *infix = is_npm ? "/-/" : "/";
    auto_free char *decoded = percent_decoded((struct bytes){target, strcspn(target, "?")});
    if (!bytes_start_with(bytes_of(decoded), prefix) || strstr(target, "%00"))
        return false;
    const char *name = decoded + strlen(prefix);
    size_t size = is_npm ? npm_name_size(name) : name_size(name, false);
    const char *rest = name + size, *file = "";
    if (!size || size >= PROJECT_NAME_SIZE)
        return false;
    if (*rest && strcmp(rest, "/") != 0) {
        if (!bytes_start_with(bytes_of(rest), infix) || !is_plain_file_name(rest + strlen(infix)))
            return false;
        file = rest + strlen(infix);
    }
    *ret = (struct route){is_npm};
    memcpy(ret->project, name, size);
    (void)snprintf(ret->file, sizeof ret->file, "%s", file);
    if (!is_npm)
        normalize_python_name(ret->project);
    return true;
}
