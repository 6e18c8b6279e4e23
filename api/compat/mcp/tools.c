#include "api/compat/mcp/tools.h"

#include "base/assets.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "schema/fields.h"

extern const struct asset mcp_assets[];

static json_t *descriptions;

static void load_descriptions(void)
{
    descriptions = json_loads(asset_find(mcp_assets, "tools.json")->start, 0, NULL);
}

json_t *tools_describe(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load_descriptions);
    return descriptions;
}

const json_t *tools_find(const json_t *name)
{
    const json_t *tools = tools_describe();
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (json_equal(json_member(json_array_get(tools, i), "name"), name))
            return json_array_get(tools, i);
    return NULL;
}

static int create_session(struct tool_call *call, struct error *err)
{
    (void)json_object_set_new(call->arguments, "metadata", json_pack("{s:s}", "protocol", "mcp"));
    auto_session_request struct session_request asked = {0};
    int r = session_request_parse(call->arguments, &call->request->caller, &asked, err);
    if (r >= 0)
        r = sessions_create(&asked, NULL, &call->session, err);
    if (r < 0)
        return r;
    request_log_id(call->request, session_id(call->session));
    json_auto_t *view = session_view(call->session);
    reply_set_value(&call->reply,
                    json_pack("{s:s, s:O}", "session_id", session_id(call->session),
                              "idle_timeout_ms", json_member(view, "idle_timeout_ms")));
    return 0;
}

static int end_session(struct tool_call *call, __attribute__((unused)) struct error *err)
{
    (void)session_end(call->session, "it was ended with end_session");
    reply_add_line(&call->reply, "The session has ended.");
    return 0;
}

static const struct {
    const char *name;
    tool_function *run;
} functions[] = {
    {"run_code", tool_run_code},     {"create_session", create_session},
    {"write_file", tool_write_file}, {"read_file", tool_read_file},
    {"end_session", end_session},    {"analyze_code", tool_analyze_code},
};

static tool_function *function_of(const json_t *tool)
{
    size_t i = 0;
    while (strcmp(functions[i].name, json_text_member(tool, "name")) != 0)
        i++;
    return functions[i].run;
}

/* Some models fill in every argument, with "" for those that they do not mean. */
static json_t *without_blanks(json_t *arguments)
{
    static const char *const names[] = {"session_id", "job_id", "environment", "language",
                                        "encoding"};
    json_t *copy = arguments ? json_copy(arguments) : json_object();
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const json_t *value = json_member(copy, names[i]);
        if (json_is_string(value) && !json_string_length(value))
            (void)json_object_del(copy, names[i]);
    }
    return copy;
}

static int check_names(const json_t *schema, struct fields arguments, struct error *err)
{
    json_t *properties = json_member(schema, "properties");
    auto_strings struct strings known = {0};
    for (void *at = json_object_iter(properties); at; at = json_object_iter_next(properties, at))
        strings_add(&known, json_object_iter_key(at));
    int r = fields_check_body(arguments, (const char *const *)known.items, err);

    const json_t *required = json_member(schema, "required");
    for (size_t i = 0; r >= 0 && i < json_array_size(required); i++)
        r = field_require(arguments, json_string_value(json_array_get(required, i)), err);
    return r;
}

static int open_session(struct tool_call *call, struct error *err)
{
    const char *id = NULL;
    int r = field_text((struct fields){call->arguments}, "session_id", &id, err);
    if (r >= 0 && id)
        r = sessions_find(&call->request->caller, id, &call->session, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND)
        return refuse_field(err, "session_id", "there is no session \"%.100s\".", id);
    if (r >= 0 && id)
        request_log_id(call->request, id);
    (void)json_object_del(call->arguments, "session_id");
    return r;
}

static void explain_refusal(struct tool_call *call, int result, const struct error *err)
{
    call->reply.is_error = true;
    reply_add_line(&call->reply, "%s", err->message);
    if (result == -ESHUTDOWN || !strcmp(err->field, "session_id"))
        reply_add_line(&call->reply, "Call create_session to get a session_id.");
}

json_t *tools_call(const json_t *tool, json_t *arguments, struct request *request,
                   struct hangup hangup)
{
    json_auto_t *own_arguments = without_blanks(arguments);
    struct tool_call call = {request, hangup, own_arguments};
    struct error err;
    int r = check_names(json_member(tool, "inputSchema"), (struct fields){own_arguments}, &err);
    if (r >= 0)
        r = open_session(&call, &err);
    if (r >= 0)
        r = function_of(tool)(&call, &err);
    if (r < 0)
        explain_refusal(&call, r, &err);
    session_release(call.session);

    json_auto_t *result = reply_finish(&call.reply);
    if (r >= 0 || err.kind != ERROR_INTERNAL)
        return json_incref(result);
    log_error("%s failed: %s", json_text_member(tool, "name"), err.message);
    return NULL;
}
