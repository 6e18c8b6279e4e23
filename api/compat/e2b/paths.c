#include "api/compat/e2b/paths.h"

#include <limits.h>

#include "sandbox/layout.h"
#include "sessions/files.h"

const char *e2b_directory(const struct session *session)
{
    return session_starts_in_workspace(session) ? SANDBOX_WORKSPACE : SANDBOX_HOME;
}

char *e2b_path(const char *directory, const char *path)
{
    if (path_is_within(path, "~"))
        return session_path(SANDBOX_HOME, path + strspn(path + 1, "/") + 1);
    return session_path(directory, path);
}

int e2b_read_path(const char *directory, struct fields fields, const char *name, char **ret,
                  struct error *err)
{
    const char *path = "";
    int r = field_text(fields, name, &path, err);
    if (r < 0)
        return r;
    if (strlen(path) >= PATH_MAX)
        return refuse_field(err, field_name(fields, name).text,
                            "expected a path of fewer than %d bytes", PATH_MAX);
    *ret = e2b_path(directory, path);
    return 0;
}

const char *e2b_last_name(const char *absolute_path)
{
    return strrchr(absolute_path, '/') + 1;
}
