#include "environments/catalog.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_NAMES_LISTED = 8, MAX_NAMES_SUGGESTED = 5 };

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
    auto_buffer struct buffer known = {0};
    const struct entry *entry = entries;
    for (int listed = 0; entry && listed < MAX_NAMES_LISTED; entry = entry->next, listed++)
        buffer_format(&known, "%s%s", listed ? ", " : "these exist: ", entry->name);
    if (entry)
        buffer_add_text(&known, " and more; see GET /environments");
    const char *advice = entries ? known.data : "none exists yet; see PUT /environments/{name}";
    if (kind == ERROR_NOT_FOUND)
        return refuse(err, kind, "There is no environment named \"%.80s\"; %s", name, advice);
    return refuse_field(err, "environment", "there is no environment named \"%.80s\"; %s", name,
                        advice);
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

static int refuse_unusable(const struct entry *entry, struct error *err)
{
    auto_free char *reason =
        entry->status == BUILD_RUNNING
            ? xformat("is still being built; GET /environments/%s?wait_ms=60000 waits for it",
                      entry->name)
        : entry->version
            ? xformat("cannot be used: %s; it must be built again with PUT /environments/%s",
                      entry->version->fault, entry->name)
            : xformat("failed to build; GET /environments/%s has the log", entry->name);
    return as_failure(
        error_set(err, ERROR_CONFLICT, 0, "environment", "\"%s\" %s", entry->name, reason));
}

int environments_acquire(const char *name, struct environment **ret, struct error *err)
{
    LOCK(&lock);
    const struct entry *entry = *link_to(name);
    if (!entry)
        return refuse_unknown(name, ERROR_INVALID_REQUEST, err);
    if (!is_usable(entry))
        return refuse_unusable(entry, err);
    *ret = version_retain(entry->version);
    return 0;
}

static json_t *json_of_entry(const struct entry *entry)
{
    json_t *installed =
        is_usable(entry) ? json_deep_copy(entry->version->installed) : json_object();
    return json_pack("{s:s, s:s, s:b, s:o, s:o, s:o, s:o, s:o, s:o}", "name", entry->name, "status",
                     build_status_names[entry->status], "usable", is_usable(entry), "packages",
                     json_deep_copy(entry->packages), "installed", installed, "error",
                     json_copy(entry->error), "log", json_copy(entry->log), "created_at",
                     json_of_time(entry->created_at), "updated_at",
                     json_of_time(entry->updated_at));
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

/* Adds the name of each usable environment that has this top-level module. */
static void find_module(const char *module, struct strings *names)
{
    LOCK(&lock);
    for (const struct entry *entry = entries; entry; entry = entry->next)
        if (is_usable(entry) && json_object_get(entry->version->modules, module))
            strings_add(names, entry->name);
}

/* Extracts "sklearn" from "No module named 'sklearn.svm'". The caller frees it. Returns NULL for
 * any other message. */
static char *missing_module(const struct buffer *message)
{
    static const char prefix[] = "No module named '";
    if (!bytes_start_with(buffer_bytes(message), prefix))
        return NULL;
    const char *name = message->data + strlen(prefix);
    return xmemdup(name, strcspn(name, ".'"));
}

/* Returns false if no other environment has the module. */
static bool suggest_others(struct buffer *hint, const char *module, const char *used)
{
    auto_strings struct strings names = {0};
    find_module(module, &names);
    int suggested = 0;
    for (size_t i = 0; i < names.count && suggested < MAX_NAMES_SUGGESTED; i++) {
        if (used && !strcmp(names.items[i], used))
            continue;
        if (!suggested++)
            buffer_format(hint, "To import %s, send \"environment\": ", module);
        buffer_format(hint, "%s\"%s\"", suggested > 1 ? " or " : "", names.items[i]);
    }
    return suggested;
}

void environments_explain(const char *used, struct outcome *outcome)
{
    const char *type = outcome->error.exception;
    if (!type || strcmp(type, "ModuleNotFoundError") != 0)
        return;
    auto_free char *module = missing_module(&outcome->error.message);
    auto_buffer struct buffer hint = {0};
    if (module && suggest_others(&hint, module, used))
        buffer_add_text(&hint, ". GET /environments lists what each has.");
    else if (config.allow_packages)
        buffer_add_text(&hint, "Install it with pip first. To have it from the start, an admin key "
                               "can use PUT /environments/NAME {\"packages\": [...]}.");
    else
        buffer_format(&hint,
                      "A program cannot install packages. An admin key can, with PUT "
                      "/environments/%s {\"packages\": [...]}; %s.",
                      used ? used : "NAME",
                      used ? "a run sees only the packages that its environment lists"
                           : "then send \"environment\": \"NAME\"");
    outcome->error.hint = buffer_take(&hint);
}
