#include "environments/shared.h"

#include "base/clock.h"
#include "base/config.h"
#include "environments/answers.h"
#include "environments/build.h"
#include "environments/copies.h"
#include "store/shared_environments.h"

static int refuse_unknown(const char *name, enum error_kind kind, struct error *err)
{
    auto_strings struct strings known = {0};
    int r = shared_environments_names(&known, err);
    return r < 0 ? r : refuse_unknown_environment(name, &known, kind, err);
}

int shared_put(const char *name, json_t *packages, json_t **ret, struct error *err)
{
    const struct environment_bounds bounds = {MAX_ENVIRONMENTS,
                                              MAX_BUILDS_AT_ONCE + MAX_BUILDS_WAITING};
    int r = shared_environments_put(name, packages, bounds, err);
    return r < 0 ? r : shared_describe(name, ret, err);
}

int shared_delete(const char *name, struct error *err)
{
    int r = shared_environments_remove(name, err);
    return r == 0 ? refuse_unknown(name, ERROR_NOT_FOUND, err) : r;
}

static void add_description(const struct environment_record *record, json_t *nodes, void *list)
{
    json_t *description = json_of_environment(record);
    (void)json_object_set(description, "nodes", nodes);
    (void)json_array_append_new(list, description);
}

int shared_describe(const char *name, json_t **ret, struct error *err)
{
    json_auto_t *list = json_array();
    int r = shared_environments_each(name, add_description, list, err);
    if (r < 0)
        return r;
    if (!json_array_size(list))
        return refuse_unknown(name, ERROR_NOT_FOUND, err);
    *ret = json_incref(json_array_get(list, 0));
    return 0;
}

int shared_describe_all(json_t **ret, struct error *err)
{
    json_auto_t *list = json_array();
    int r = shared_environments_each(NULL, add_description, list, err);
    if (r >= 0)
        *ret = json_incref(list);
    return r;
}

bool shared_await(const char *name, int64_t deadline)
{
    for (;;) {
        struct error ignored; /* Describing the environment will meet the same failure. */
        struct environment_state state;
        int64_t seen = copies_generation();
        if (shared_environments_state(name, &state, &ignored) < 0 || !state.is_building)
            return true;
        if (!copies_await(seen, deadline))
            return false;
    }
}

static int find_usable(const char *name, struct environment_state *state, struct error *err)
{
    int r = shared_environments_state(name, state, err);
    if (r < 0)
        return r;
    if (!state->exists)
        return refuse_unknown(name, ERROR_INVALID_REQUEST, err);
    return *state->version ? 0 : refuse_unusable_environment(name, state->is_building, NULL, err);
}

int shared_check(const char *name, struct error *err)
{
    struct environment_state state;
    return find_usable(name, &state, err);
}

int environments_has_copy(const char *name, struct error *err)
{
    struct environment_state state;
    struct environment *copy = NULL;
    int r = find_usable(name, &state, err);
    if (r < 0)
        return r;
    r = copies_acquire(name, state.version, &copy, err);
    environment_release(copy);
    return r > 0;
}

int shared_acquire(const char *name, struct environment **ret, struct error *err)
{
    int64_t deadline = deadline_in_ms(config.build_timeout_ms);
    for (;;) {
        struct environment_state state;
        int64_t seen = copies_generation();
        int r = find_usable(name, &state, err);
        if (r >= 0)
            r = copies_acquire(name, state.version, ret, err);
        if (r != 0)
            return r < 0 ? r : 0;
        if (!copies_await(seen, deadline) || now_us() >= deadline)
            return refuse(err, ERROR_UNAVAILABLE,
                          "This replica is still building the environment \"%s\"", name);
    }
}
