/* A single host keeps its environments in memory (catalog.c and manage.c). Replicas keep theirs in
 * the shared database (shared.c), and each builds its own copies (copies.c). */
#include "environments/environments.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/thread.h"
#include "environments/catalog.h"
#include "environments/copies.h"
#include "environments/directories.h"
#include "environments/manage.h"
#include "environments/shared.h"
#include "store/layout.h"
#include "store/store.h"

enum { MAX_NAMES_SUGGESTED = 5 };

/* A replica has a directory of its own for them, because it removes whatever it does not know, and
 * may have been given the data directory of a single host. */
int environments_start(struct error *err)
{
    int r =
        directories_open(store_is_shared() ? "environment-copies" : ENVIRONMENTS_DIRECTORY, err);
    if (r >= 0)
        r = store_is_shared() ? copies_start(err) : manage_start(err);
    if (r < 0)
        environments_stop();
    return r;
}

void environments_drain(void)
{
    if (store_is_shared())
        copies_drain();
}

void environments_stop(void)
{
    if (store_is_shared())
        copies_stop();
    else
        manage_stop();
    background_wait();
    directories_close();
}

int environments_put(const char *name, json_t *packages, json_t **ret, struct error *err)
{
    return (store_is_shared() ? shared_put : manage_put)(name, packages, ret, err);
}

int environments_delete(const char *name, struct error *err)
{
    return (store_is_shared() ? shared_delete : manage_delete)(name, err);
}

int environments_describe(const char *name, json_t **ret, struct error *err)
{
    return (store_is_shared() ? shared_describe : catalog_describe)(name, ret, err);
}

int environments_describe_all(json_t **ret, struct error *err)
{
    if (store_is_shared())
        return shared_describe_all(ret, err);
    *ret = catalog_describe_all();
    return 0;
}

bool environments_await(const char *name, int64_t deadline)
{
    return (store_is_shared() ? shared_await : catalog_await)(name, deadline);
}

int environments_check(const char *name, struct error *err)
{
    if (store_is_shared())
        return shared_check(name, err);
    struct environment *environment = NULL;
    int r = catalog_acquire(name, &environment, err);
    environment_release(environment);
    return r;
}

int environments_acquire(const char *name, struct environment **ret, struct error *err)
{
    return (store_is_shared() ? shared_acquire : catalog_acquire)(name, ret, err);
}

/* Hints */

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
    (store_is_shared() ? copies_find_module : catalog_find_module)(module, &names);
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
