/* The contexts of a sandbox's interpreter. */
#include "api/compat/e2b/contexts.h"

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/notes.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/json.h"
#include "sessions/contexts.h"

/* "Not found", since the JavaScript client shows the message of no other refusal. */
static int read_language(struct fields body, const struct language **ret, struct error *err)
{
    const char *name = language_default()->name;
    int r = field_text(body, "language", &name, err);
    if (r >= 0 && (!(*ret = language_find(name)) || (*ret)->session == SESSION_NONE))
        return refuse(err, ERROR_NOT_FOUND,
                      "Cordon does not support contexts in %.100s, only in python and bash; run "
                      "other languages as commands",
                      name);
    return r;
}

int e2b_choose_context(struct session *session, struct fields body, json_t **ret, struct error *err)
{
    const char *id = NULL;
    const struct language *language = language_default();
    int r = field_text(body, "context_id", &id, err);
    if (r >= 0 && id && json_member(body.object, "language"))
        return refuse_field(err, "language", "send either this or context_id, not both");
    if (r >= 0)
        r = read_language(body, &language, err);
    if (r < 0)
        return r;

    json_auto_t *contexts = session_list_contexts(session);
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        json_t *context = json_array_get(contexts, i);
        if (id && strcmp(id, json_text_member(context, "id")) != 0)
            continue;
        if (!id)
            (void)json_object_set_new(context, "language", json_string(language->name));
        *ret = json_incref(context);
        return 0;
    }
    return refuse(err, ERROR_NOT_FOUND, "The sandbox has no context \"%.100s\"", id ? id : "");
}

static int post_context(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const struct language *language = language_default();
    auto_free char *directory = NULL;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = read_language((struct fields){body}, &language, err);
    if (r >= 0)
        r = e2b_read_path((struct fields){body}, "cwd", &directory, err);
    if (r < 0)
        return r;
    json_t *context = NULL;
    r = session_add_context(request->state, language, directory, &context, err);
    return r < 0 ? r : respond_json(request, 200, context);
}

static int list_contexts(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    return r < 0 ? r : respond_json(request, 200, session_list_contexts(request->state));
}

static int reset(struct request *request,
                 int (*how)(struct session *, const char *id, struct error *), struct error *err)
{
    const char *id = request_capture(request, "id");
    int r = how(request->state, id, err);
    if (r < 0)
        return r;
    notes_forget_executions(session_id(request->state), id);
    return respond_empty(request, 204);
}

static int restart_context(struct request *request, struct error *err)
{
    return reset(request, session_restart_context, err);
}

static int delete_context(struct request *request, struct error *err)
{
    return reset(request, session_remove_context, err);
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/contexts", post_context),
    SANDBOX_ROUTE("GET", "/contexts", list_contexts),
    SANDBOX_ROUTE("POST", "/contexts/{id}/restart", restart_context),
    SANDBOX_ROUTE("DELETE", "/contexts/{id}", delete_context),
};
ROUTES(routes, e2b_sandbox_protocol);
