/* What to tell a program's author about a module that was not found. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "environments/catalog.h"

enum { MOST_NAMES = 5 };

/* "sklearn" from "No module named 'sklearn.svm'", to free(); or NULL. */
static char *missing_module(const json_t *error)
{
    static const char prefix[] = "No module named '";
    struct bytes message = json_bytes(json_member(error, "message"));
    if (!bytes_start_with(message, prefix))
        return NULL;
    const char *name = message.data + strlen(prefix);
    return xmemdup(name, strcspn(name, ".'"));
}

/* False if no other environment has it. */
static bool suggest_others(struct buffer *hint, const char *module, const char *used)
{
    auto_strings struct strings names = {0};
    catalog_find_module(module, &names);
    int suggested = 0;
    for (size_t i = 0; i < names.count && suggested < MOST_NAMES; i++) {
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
    const char *type = json_text_member(outcome->error, "type");
    if (!type || strcmp(type, "ModuleNotFoundError") != 0)
        return;
    auto_free char *module = missing_module(outcome->error);
    auto_buffer struct buffer hint = {0};
    if (module && suggest_others(&hint, module, used))
        buffer_add_text(&hint, ". GET /environments lists what each has.");
    else
        buffer_format(&hint,
                      "A program cannot install packages. An admin key can, with PUT "
                      "/environments/%s {\"packages\": [...]}; %s.",
                      used ? used : "NAME",
                      used ? "a run sees only the packages that its environment lists"
                           : "then send \"environment\": \"NAME\"");
    (void)json_object_set_new(outcome->error, "hint", json_of_bytes(buffer_bytes(&hint)));
}
