#include "environments/version.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/thread.h"
#include "environments/directories.h"

char *version_current_python(void)
{
    char *real = realpath(config.python, NULL);
    return real ? real : xstrdup(config.python);
}

static const char *find_fault(const struct version_record *record)
{
    auto_free char *python = version_current_python();
    if (!directory_exists(record->directory))
        return "its files are not in the data directory (a backup holds none)";
    if (strcmp(record->python, python) != 0)
        return "it was built for another Python than the service now runs";
    return NULL;
}

struct environment *version_create(const char *name, const struct version_record *record)
{
    struct environment *version = NEW(struct environment);
    *version = (struct environment){
        .references = 1,
        .name = xstrdup(name),
        .directory = xstrdup(record->directory),
        .python = xstrdup(record->python),
        .installed = json_deep_copy(record->installed),
        .modules = json_deep_copy(record->modules),
        .fault = find_fault(record),
        .site_lock = PTHREAD_MUTEX_INITIALIZER,
    };
    return version;
}

struct environment *version_retain(struct environment *version)
{
    if (version)
        version->references++;
    return version;
}

struct version_record version_record_of(const struct environment *version)
{
    if (!version)
        return (struct version_record){0};
    return (struct version_record){version->directory, version->python, version->installed,
                                   version->modules};
}

void version_retire(struct environment *version)
{
    if (version)
        version->is_retired = true;
}

int version_move(struct environment *version, const char *directory, struct error *err)
{
    int r = directory_rename(version->directory, directory, err);
    if (r < 0)
        return r;
    free(version->directory);
    version->directory = xstrdup(directory);
    return 0;
}

struct python_site *environment_site(struct environment *environment)
{
    if (!environment)
        return NULL;
    LOCK(&environment->site_lock);
    if (!environment->site) {
        auto_free char *path = directory_path(environment->directory);
        environment->site = python_site_create(environment->name, path);
    }
    return environment->site;
}

static void destroy(void *argument)
{
    struct environment *version = argument;
    python_site_destroy(version->site);
    if (version->is_retired)
        directory_remove(version->directory);
    json_decref(version->installed);
    json_decref(version->modules);
    free(version->name);
    free(version->directory);
    free(version->python);
    free(version);
}

void environment_release(struct environment *environment)
{
    if (environment && !--environment->references)
        background_run("environment", destroy, environment);
}
