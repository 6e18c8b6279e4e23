#include "environments/catalog.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "environments/answers.h"

static const char *const build_status_names[] = {"building", "ready", "failed", NULL};

struct entry {
    struct entry *next;
    char *name;
    int64_t created_at, updated_at;
    enum build_status status;
    /* jansson values are not shared between threads, so these are copied in and out. */
    json_t *packages, *log, *error;
    struct environment *version; /* The latest good build, or NULL. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
/* The list is newest first. The thread that changes it may read it without the lock. */
static struct entry *entries;

/* Returns the pointer to the entry with this name, or the NULL pointer that ends the list. */
static struct entry **link_to(const char *name)
{
    struct entry **link = &entries;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    return link;
}

static size_t count_entries(void)
{
    size_t count = 0;
    for (const struct entry *entry = entries; entry; entry = entry->next)
        count++;
    return count;
}

static void replace_json(json_t **place, json_t *value)
{
    json_decref(*place);
    *place = value;
}

/* Returns the version that was replaced, which the caller releases, or NULL. */
static struct environment *apply(const char *name, const struct build_state *state,
                                 int64_t created_at, int64_t updated_at)
{
    LOCK(&lock);
    struct entry *entry = *link_to(name);
    if (!entry) {
        entry = NEW(struct entry);
        *entry = (struct entry){entries, xstrdup(name), created_at};
        entries = entry;
    }
    entry->updated_at = updated_at;
    entry->status = state->status;
    replace_json(&entry->packages, json_deep_copy(state->packages));
    replace_json(&entry->log, json_of_text(state->log));
    replace_json(&entry->error, json_of_text(state->error));
    (void)pthread_cond_broadcast(&changed);
    if (!state->version)
        return NULL;
    struct environment *old = entry->version;
    entry->version = version_retain(state->version);
    return old;
}

static void load_entry(const struct environment_record *record)
{
    struct build_state state = {BUILD_FAILED, record->packages, record->log, record->error};
    int status = name_index(build_status_names, record->status);
    if (record->version.directory)
        state.version = version_create(record->name, &record->version);

    auto_free char *loss = NULL;
    if (status == BUILD_RUNNING)
        state.error = BUILD_INTERRUPTED;
    else if (status == BUILD_SUCCEEDED && state.version && state.version->fault)
        state.error = loss = xformat("It must be built again: %s.", state.version->fault);
    else if (status == BUILD_SUCCEEDED)
        state.status = BUILD_SUCCEEDED;
    (void)apply(record->name, &state, record->created_at, record->updated_at);
    environment_release(state.version);
}

int catalog_load(struct strings *directories, struct error *err)
{
    int r = environment_records_each(load_entry, err);
    for (const struct entry *entry = entries; entry; entry = entry->next)
        if (entry->version)
            strings_add(directories, entry->version->directory);
    return r;
}

static void drop(struct entry **link)
{
    auto_free struct entry *entry = *link;
    {
        LOCK(&lock);
        *link = entry->next;
        (void)pthread_cond_broadcast(&changed);
    }
    environment_release(entry->version);
    json_decref(entry->packages);
    json_decref(entry->log);
    json_decref(entry->error);
    free(entry->name);
}

void catalog_clear(void)
{
    while (entries)
        drop(&entries);
}

int catalog_save(const char *name, const struct build_state *state, struct error *err)
{
    const struct entry *entry = *link_to(name);
    if (!entry && count_entries() >= MAX_ENVIRONMENTS)
        return refuse(err, ERROR_CONFLICT, "There are %d environments already; delete one first",
                      MAX_ENVIRONMENTS);
    int64_t now = wall_us();
    const struct environment_record record = {
        .name = name,
        .status = build_status_names[state->status],
        .log = state->log,
        .error = state->error,
        .packages = state->packages,
        .created_at = now,
        .updated_at = now,
        .version = version_record_of(state->version || !entry ? state->version : entry->version),
    };
    int r = environment_records_save(&record, err);
    if (r < 0)
        return r;
    struct environment *old = apply(name, state, now, now);
    version_retire(old);
    environment_release(old);
    return 0;
}

void catalog_show(const char *name, const struct build_state *state)
{
    int64_t now = wall_us();
    environment_release(apply(name, state, now, now));
}

static int refuse_unknown(const char *name, enum error_kind kind, struct error *err)
{
    auto_strings struct strings known = {0};
    for (const struct entry *entry = entries; entry; entry = entry->next)
        strings_add(&known, entry->name);
    return refuse_unknown_environment(name, &known, kind, err);
}

int catalog_remove(const char *name, struct error *err)
{
    struct entry **link = link_to(name);
    if (!*link)
        return refuse_unknown(name, ERROR_NOT_FOUND, err);
    int r = environment_records_remove(name, err);
    if (r < 0)
        return r;
    version_retire((*link)->version);
    drop(link);
    return 0;
}

static bool is_usable(const struct entry *entry)
{
    return entry->version && !entry->version->fault;
}

int catalog_acquire(const char *name, struct environment **ret, struct error *err)
{
    LOCK(&lock);
    const struct entry *entry = *link_to(name);
    if (!entry)
        return refuse_unknown(name, ERROR_INVALID_REQUEST, err);
    if (!is_usable(entry))
        return refuse_unusable_environment(name, entry->status == BUILD_RUNNING,
                                           entry->version ? entry->version->fault : NULL, err);
    *ret = version_retain(entry->version);
    return 0;
}

static json_t *json_of_entry(const struct entry *entry)
{
    return json_of_environment(&(struct environment_record){
        .name = entry->name,
        .status = build_status_names[entry->status],
        .log = json_string_value(entry->log),
        .error = json_string_value(entry->error),
        .packages = entry->packages,
        .created_at = entry->created_at,
        .updated_at = entry->updated_at,
        .version = version_record_of(is_usable(entry) ? entry->version : NULL),
    });
}

int catalog_describe(const char *name, json_t **ret, struct error *err)
{
    LOCK(&lock);
    const struct entry *entry = *link_to(name);
    if (!entry)
        return refuse_unknown(name, ERROR_NOT_FOUND, err);
    *ret = json_of_entry(entry);
    return 0;
}

json_t *catalog_describe_all(void)
{
    json_t *all = json_array();
    LOCK(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next)
        (void)json_array_append_new(all, json_of_entry(entry));
    return all;
}

bool catalog_await(const char *name, int64_t deadline)
{
    LOCK(&lock);
    for (const struct entry *entry; (entry = *link_to(name)) && entry->status == BUILD_RUNNING;)
        if (!wait_until(&changed, &lock, deadline))
            return false;
    return true;
}

void catalog_find_module(const char *module, struct strings *names)
{
    LOCK(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next)
        if (is_usable(entry) && json_object_get(entry->version->modules, module))
            strings_add(names, entry->name);
}
