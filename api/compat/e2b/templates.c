#include "api/compat/e2b/templates.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "environments/environments.h"
#include "sessions/snapshots.h"

/* At E2B a name starts with that of its team. */
#define TEAM "cordon/"
#define DEFAULT_TAG ":default"

static const char *const stock_templates[] = {E2B_DEFAULT_TEMPLATE, "code-interpreter-v1", NULL};

char *e2b_snapshot_name(const char *written)
{
    if (bytes_start_with(bytes_of(written), TEAM))
        written += strlen(TEAM);
    return xformat("%s%s", written, strchr(written, ':') ? "" : DEFAULT_TAG);
}

static const char *name_of(const json_t *snapshot)
{
    return json_text_member(json_object_get(snapshot, "metadata"), E2B_SNAPSHOT_NAME);
}

static bool is_called(const json_t *snapshot, const char *name)
{
    auto_free char *id = e2b_snapshot_name(json_text_member(snapshot, "id"));
    return !strcmp(id, name) || (name_of(snapshot) && !strcmp(name_of(snapshot), name));
}

int e2b_find_snapshots(const struct caller *caller, const char *written, json_t **ret,
                       struct error *err)
{
    /* An admin sees every key's snapshots, but two keys may use one name. */
    struct caller owner = *caller;
    owner.role = ROLE_USER;
    auto_free char *name = e2b_snapshot_name(written);
    json_auto_t *found = json_array();
    json_auto_t *cursor = NULL;
    do {
        json_auto_t *page = NULL;
        int r = snapshots_list(&owner, NULL, (struct page){PAGE_MAX, json_string_value(cursor)},
                               &page, err);
        if (r < 0)
            return r;
        const json_t *items = json_object_get(page, "items");
        for (size_t i = 0; i < json_array_size(items); i++)
            if (is_called(json_array_get(items, i), name))
                (void)json_array_append(found, json_array_get(items, i));
        json_decref(cursor);
        cursor = json_incref(json_member(page, "next"));
    } while (cursor);
    *ret = TAKE(found);
    return 0;
}

json_t *e2b_describe_snapshot(const json_t *snapshot)
{
    if (!name_of(snapshot))
        return json_pack("{s:s+, s:[]}", "snapshotID", json_text_member(snapshot, "id"),
                         DEFAULT_TAG, "names");
    return json_pack("{s:s+, s:[s+]}", "snapshotID", TEAM, name_of(snapshot), "names", TEAM,
                     name_of(snapshot));
}

void template_free(struct template *template)
{
    json_decref(template->snapshot);
}

/* E2B's own templates need no environment, but an operator may give them one, so that unchanged
 * programs find more packages. */
int e2b_find_template(const struct caller *caller, const char *name, struct template *ret,
                      struct error *err)
{
    int r = environments_check(name, err);
    if (r >= 0)
        ret->environment = name;
    if (r >= 0 || err->kind != ERROR_INVALID_REQUEST)
        return r;
    if (name_index(stock_templates, name) >= 0)
        return 0;
    json_auto_t *snapshots = NULL;
    r = e2b_find_snapshots(caller, name, &snapshots, err);
    if (r < 0 || (ret->snapshot = json_incref(json_array_get(snapshots, 0))))
        return r;
    return refuse(err, ERROR_NOT_FOUND,
                  "There is no template \"%.100s\". In Cordon a template is a snapshot, or an "
                  "environment that you make with PUT /environments/NAME",
                  name);
}
