#include "api/compat/mcp/tools.h"

#include "api/compat/mcp/reply.h"
#include "api/http/replicas/languages.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/hosts.h"
#include "base/alloc.h"
#include "base/assets.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/layout.h"
#include "schema/fields.h"
#include "sessions/contexts.h"
#include "sessions/files.h"
#include "sessions/ports.h"
#include "sessions/snapshots.h"
#include "store/secrets.h"
#include <inttypes.h>
#include <sys/param.h>

struct tool_call {
    struct request *request;
    struct hangup hangup;
    json_t *arguments;       /* This is a copy, from which session_id has been removed. */
    struct session *session; /* This is the one that session_id names, or NULL. */
    struct reply reply;
};

typedef int tool_function(struct tool_call *call, struct error *err);

/* Clients give up after a minute, and a model learns more from a timeout's output than from that.
 */
enum { MAX_DEFAULT_TIMEOUT_MS = 50000 };

static int run_code(struct tool_call *call, struct error *err)
{
    struct request *request = call->request;
    struct session *session = call->session;
    struct limits defaults = session ? *session_limits(session) : config.default_limits;
    defaults.of[LIMIT_TIMEOUT_MS] = MIN(defaults.of[LIMIT_TIMEOUT_MS], MAX_DEFAULT_TIMEOUT_MS);
    auto_request struct job_request *asked = job_request_new(
        session ? REQUEST_SESSION_CALL : REQUEST_EXECUTE, &request->caller, &defaults);
    asked->metadata = protocol_metadata("mcp");
    asked->inline_bytes = 0;
    int r = job_request_read(asked, call->arguments, err);
    if (r >= 0)
        r = job_request_finish(asked, err);
    if (r < 0)
        return session ? r : pass_on_for_language(request, call->arguments, r, err);

    /* The body's share of the budget stays with the request: a batch has more calls in it. */
    struct submission submission = {.request = TAKE(asked)};
    auto_job struct job *job = NULL;
    r = session ? session_execute(session, NULL, &submission, &call->hangup, &job, err)
                : jobs_execute(&submission, &call->hangup, &job, err);
    if (r < 0)
        return r;
    request_log_id(request, job_id(job));
    return reply_add_job(&call->reply, request, job, err);
}

static int analyze_code(struct tool_call *call, struct error *err)
{
    auto_request struct job_request *asked =
        job_request_new(REQUEST_ANALYZE, &call->request->caller, &config.default_limits);
    json_t *verdict = NULL;
    int r = job_request_read(asked, call->arguments, err);
    if (r >= 0)
        r = job_request_finish(asked, err);
    if (r < 0)
        return pass_on_for_language(call->request, call->arguments, r, err);
    r = analyze_request(call->request, asked, &verdict, err);
    if (r >= 0)
        reply_set_value(&call->reply, verdict);
    return r;
}

enum { TEXT_PART_BYTES = 32000, BINARY_PART_BYTES = 12000, LISTING_MAX_BYTES = 16000 };

static int write_file(struct tool_call *call, struct error *err)
{
    struct fields arguments = {call->arguments};
    const char *given = NULL;
    struct bytes content = {0};
    auto_strings struct strings storage = {0};
    int r = field_text(arguments, "path", &given, err);
    if (r >= 0)
        r = field_encoded(arguments, "content", "encoding", &storage, &content, err);
    if (r < 0 && !strcmp(err->field, "content") && json_text_member(call->arguments, "content"))
        return refuse_field(err, "content", "is not base64; for text, leave out encoding");
    if (r < 0)
        return r;
    auto_free char *path = session_path(SANDBOX_WORKSPACE, given);
    struct stat status;
    r = session_write_file(call->session, path, content, &status, err);
    if (r >= 0)
        reply_add_line(&call->reply, "Wrote %zu bytes to %s.", content.size, path);
    return r;
}

static struct buffer read_part(const struct job_file *file, int64_t offset, int64_t max)
{
    struct buffer part = {0};
    size_t size = (size_t)MIN(file->size - offset, max);
    ssize_t got =
        pread(file->fd, buffer_reserve(&part, size), size, (off_t)(file->offset + offset));
    buffer_resize(&part, got > 0 ? (size_t)got : 0);
    return part;
}

/* Returns how many bytes it has shown. */
static size_t add_part(struct reply *reply, struct bytes part, bool is_last)
{
    struct bytes text = {part.data, is_last ? part.size : utf8_whole_size(part)};
    if (utf8_is_valid(text) && !memchr(text.data, '\0', text.size)) {
        buffer_add(&reply->text, text.data, text.size);
        return text.size;
    }
    part.size = MIN(part.size, BINARY_PART_BYTES);
    reply_add_line(reply, "[not UTF-8 text, so in base64; run_code can decode or parse it]");
    base64_add(&reply->text, part);
    return part.size;
}

static int add_file(struct reply *reply, const struct job_file *file, int64_t offset,
                    struct error *err)
{
    if (offset > file->size)
        return refuse_field(err, "offset", "is past the file's %" PRId64 " bytes", file->size);
    auto_buffer struct buffer part = read_part(file, offset, TEXT_PART_BYTES);
    if (!offset && image_type_of(buffer_bytes(&part))) {
        /* One byte too many is enough for it to be left out, with the reason. */
        auto_buffer struct buffer image = read_part(file, 0, REPLY_MAX_IMAGE_BYTES + 1);
        reply_add_image(reply, buffer_bytes(&image));
        reply->is_error = !reply->images;
        return 0;
    }
    bool is_last = offset + (int64_t)part.size == file->size;
    int64_t next = offset + (int64_t)add_part(reply, buffer_bytes(&part), is_last);
    if (next < file->size)
        buffer_format(&reply->text,
                      "\n[The file has %" PRId64 " bytes. For more, use offset %" PRId64 ".]",
                      file->size, next);
    else if (!part.size)
        reply_add_line(reply, offset ? "[the end of the file]" : "[an empty file]");
    return 0;
}

static void list_entry(void *lines, const struct file_entry *entry)
{
    const char *name = strrchr(entry->path, '/') + 1;
    if (S_ISDIR(entry->status.st_mode))
        buffer_format(lines, "%s/\n", name);
    else if (entry->link_target)
        buffer_format(lines, "%s -> %s\n", name, entry->link_target);
    else
        buffer_format(lines, "%s (%jd bytes)\n", name, (intmax_t)entry->status.st_size);
}

static int add_directory(struct tool_call *call, const char *path, struct error *err)
{
    auto_buffer struct buffer lines = {0};
    int r = session_list_directory(call->session, path, 1, list_entry, &lines, err);
    if (r < 0)
        return r;
    reply_add_line(&call->reply, "[the directory %s%s]", path, lines.size ? "" : " is empty");
    reply_add_excerpt(&call->reply, buffer_bytes(&lines), LISTING_MAX_BYTES);
    return 0;
}

static int read_from_session(struct tool_call *call, const char *given, int64_t offset,
                             struct error *err)
{
    auto_free char *path = session_path(SANDBOX_WORKSPACE, given);
    int64_t size = 0;
    auto_close int fd = session_open_file(call->session, path, &size, err);
    if (fd == -EISDIR)
        return add_directory(call, path, err);
    return fd < 0 ? fd : add_file(&call->reply, &(struct job_file){fd, 0, size}, offset, err);
}

static int read_from_job(struct tool_call *call, const char *id, const char *given, int64_t offset,
                         struct error *err)
{
    auto_free char *path = NULL;
    auto_job struct job *job = NULL;
    struct job_file file;
    int r = workspace_path(given, "path", &path, err);
    if (r >= 0)
        r = jobs_find(&call->request->caller, id, &job, err);
    if (r >= 0)
        r = job_open_file(job, path, &file, err);
    if (r < 0)
        return r;
    r = add_file(&call->reply, &file, offset, err);
    close_fd(&file.fd);
    return r;
}

static int read_file(struct tool_call *call, struct error *err)
{
    struct fields arguments = {call->arguments};
    const char *path = NULL, *job = NULL;
    int64_t offset = 0;
    int r = field_text(arguments, "path", &path, err);
    if (r >= 0)
        r = field_text(arguments, "job_id", &job, err);
    if (r >= 0)
        r = field_integer(arguments, "offset", 0, INT64_C(1) << 40, &offset, err);
    if (r < 0)
        return r;
    if (!call->session == !job)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "Give either session_id, or the job_id of a run that wrote the file.");
    return job ? read_from_job(call, job, path, offset, err)
               : read_from_session(call, path, offset, err);
}

extern const struct asset mcp_assets[];

static json_t *descriptions;

static void load_descriptions(void)
{
    descriptions = json_loads(asset_find(mcp_assets, "tools.json")->start, 0, NULL);
    /* Which languages there are is known only once the service has started. */
    for (size_t i = 0; i < json_array_size(descriptions); i++) {
        const json_t *schema = json_object_get(json_array_get(descriptions, i), "inputSchema");
        const json_t *properties = json_object_get(schema, "properties");
        json_t *language = json_object_get(properties, "language");
        if (!language)
            continue;
        auto_buffer struct buffer text = {0};
        languages_add_list(&text, NULL);
        buffer_format(&text, ". %s", json_text_member(language, "description"));
        if (json_object_get(properties, "session_id")) {
            buffer_add_text(&text, " A session takes ");
            languages_add_list(&text, language_has_sessions);
            buffer_add_text(&text, ".");
        }
        (void)json_object_set_new(language, "description", json_string(text.data));
    }
}

static json_t *shared_descriptions(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load_descriptions);
    return descriptions;
}

static void describe_network(struct buffer *text, const struct strings *ceiling)
{
    if (!ceiling->count && !config.allow_packages) {
        buffer_add_text(text, "The sandbox has no network and cannot install packages.");
        return;
    }
    buffer_add_text(text, config.allow_packages
                              ? "pip install and npm install work, and what they install lasts as "
                                "long as the sandbox. "
                              : "The sandbox cannot install packages. ");
    if (!ceiling->count) {
        buffer_add_text(text, "It has no other network.");
        return;
    }
    buffer_add_text(text, "It reaches only the hosts that you name in network, as in {\"allow\": "
                          "[\"HOST\", \"HOST:PORT\"]}, over TCP and by name. You may name ");
    for (size_t i = 0; i < ceiling->count; i++)
        buffer_format(text, i ? ", %s" : "%s", ceiling->items[i]);
    buffer_add_text(text, ". There, * stands for any name, and no port means 80 and 443.");
}

/* Appends nothing if the owner has no secret. */
static void describe_secrets(struct buffer *text, const char *owner)
{
    enum { MAX_SHOWN = 32 };
    json_auto_t *page = NULL;
    struct error ignored;
    (void)secret_records_list(owner, &(struct page){MAX_SHOWN}, &page, &ignored);
    const json_t *secrets = json_object_get(page, "items");
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        buffer_add_text(text, i ? "; "
                                : " A name in secrets becomes an environment variable, which works "
                                  "as a key in HTTPS requests. You may name ");
        buffer_format(text, "%s, in ", json_text_member(secret, "name"));
        json_add_to(text, json_object_get(secret, "headers"), 0);
        buffer_add_text(text, " to ");
        json_add_to(text, json_object_get(secret, "hosts"), 0);
    }
    if (json_array_size(secrets))
        buffer_add_text(text, ".");
}

json_t *tools_describe(const struct caller *caller)
{
    auto_strings struct strings ceiling = {0};
    network_ceiling_of(caller->owner, &ceiling);
    auto_buffer struct buffer secrets = {0};
    if (ceiling.count)
        describe_secrets(&secrets, caller->owner);
    json_t *tools = json_deep_copy(shared_descriptions());
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        json_t *properties = json_object_get(json_object_get(tool, "inputSchema"), "properties");
        if (!json_object_get(properties, "network"))
            continue;
        auto_buffer struct buffer text = {0};
        buffer_format(&text, "%s\n\n", json_text_member(tool, "description"));
        describe_network(&text, &ceiling);
        buffer_add_text(&text, buffer_bytes(&secrets).data);
        (void)json_object_set_new(tool, "description", json_string(text.data));
        (void)json_object_set_new(json_object_get(tool, "annotations"), "openWorldHint",
                                  json_boolean(ceiling.count || config.allow_packages));
        if (!ceiling.count)
            (void)json_object_del(properties, "network");
        if (!secrets.size)
            (void)json_object_del(properties, "secrets");
    }
    return tools;
}

const json_t *tools_find(const json_t *name)
{
    const json_t *tools = shared_descriptions();
    for (size_t i = 0; i < json_array_size(tools); i++)
        if (json_equal(json_member(json_array_get(tools, i), "name"), name))
            return json_array_get(tools, i);
    return NULL;
}

static int create_session(struct tool_call *call, struct error *err)
{
    auto_session_request struct session_request asked = session_request_new(&call->request->caller);
    asked.metadata = protocol_metadata("mcp");
    asked.on_idle = ON_IDLE_PAUSE; /* A conversation may go on next week. */
    int r = session_request_read(&asked, call->arguments, err);
    if (r >= 0)
        r = session_request_finish(&asked, err);
    if (r >= 0)
        r = sessions_create(&asked, NULL, &call->session, err);
    if (r < 0)
        return r;
    request_log_id(call->request, session_id(call->session));
    reply_set_value(&call->reply, json_pack("{s:s, s:I}", "session_id", session_id(call->session),
                                            "idle_timeout_ms", (json_int_t)asked.idle_timeout_ms));
    return 0;
}

static int end_session(struct tool_call *call, struct error *err)
{
    int r = session_delete(call->session, "it was ended with end_session", err);
    if (r >= 0)
        reply_add_line(&call->reply, "The session has ended.");
    return r;
}

enum { MAX_LOSSES_SHOWN = 30 };

static int save_session(struct tool_call *call, struct error *err)
{
    json_auto_t *metadata = protocol_metadata("mcp");
    json_auto_t *snapshot = NULL;
    int r = session_snapshot(call->session, metadata, false, &call->hangup, &snapshot, err);
    if (r < 0)
        return r;
    json_t *lost = json_array();
    size_t count = 0;
    static const char *const lists[] = {"lost_variables", "lost_processes", "lost_files"};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(snapshot, lists[i]);
        for (size_t j = 0; j < json_array_size(list); j++)
            if (count++ < MAX_LOSSES_SHOWN)
                (void)json_array_append(lost, json_array_get(list, j));
    }
    reply_set_value(&call->reply, json_pack("{s:O, s:o, s:I, s:O}", "snapshot_id",
                                            json_object_get(snapshot, "id"), "not_saved", lost,
                                            "not_saved_count", (json_int_t)count, "warnings",
                                            json_object_get(snapshot, "warnings")));
    return 0;
}

static int restore_session(struct tool_call *call, struct error *err)
{
    const char *id = NULL;
    int r = field_text((struct fields){call->arguments}, "snapshot_id", &id, err);
    if (r >= 0)
        r = session_restore(call->session, id, &call->hangup, err);
    if (r >= 0)
        reply_add_line(&call->reply, "The session's files and variables are as they were in %s.",
                       id);
    return r;
}

static int fork_session(struct tool_call *call, struct error *err)
{
    int64_t count = 1;
    auto_sessions struct session_list forks = {0};
    int r =
        field_integer((struct fields){call->arguments}, "count", 1, MAX_FORK_COUNT, &count, err);
    if (r >= 0)
        r = session_fork(call->session, (size_t)count, NULL, &call->hangup, &forks, err);
    if (r < 0)
        return r;
    json_t *ids = json_array();
    for (size_t i = 0; i < forks.count; i++)
        (void)json_array_append_new(ids, json_string(session_id(forks.items[i])));
    reply_set_value(&call->reply, json_pack("{s:o}", "session_ids", ids));
    return 0;
}

static int delete_snapshot(struct tool_call *call, struct error *err)
{
    const char *id = NULL;
    int r = field_text((struct fields){call->arguments}, "snapshot_id", &id, err);
    if (r >= 0)
        r = snapshots_remove(&call->request->caller, id, err);
    if (r >= 0)
        reply_add_line(&call->reply, "The snapshot is deleted.");
    return r;
}

static int open_port(struct tool_call *call, struct error *err)
{
    struct fields arguments = {call->arguments};
    int64_t port = 0;
    bool keeps_host = false;
    struct open_port open;
    int r = field_integer(arguments, "port", 1, UINT16_MAX, &port, err);
    if (r >= 0)
        r = field_boolean(arguments, "keep_host", &keeps_host, err);
    if (r >= 0)
        r = session_open_port(call->session, &call->request->caller, (int)port, keeps_host, &open,
                              err);
    if (r < 0)
        return r;
    auto_free char *url = sandbox_url(call->request, open.label);
    reply_set_value(&call->reply, json_pack("{s:s}", "url", url));
    return 0;
}

static int close_port(struct tool_call *call, struct error *err)
{
    int64_t port = 0;
    int r = field_integer((struct fields){call->arguments}, "port", 1, UINT16_MAX, &port, err);
    if (r >= 0)
        r = session_close_port(call->session, (int)port, err);
    if (r >= 0)
        reply_add_line(&call->reply, "The port is closed, and its URL no longer works.");
    return r;
}

static const struct {
    const char *name;
    tool_function *run;
} functions[] = {
    {"run_code", run_code},         {"create_session", create_session},
    {"write_file", write_file},     {"read_file", read_file},
    {"end_session", end_session},   {"analyze_code", analyze_code},
    {"save_session", save_session}, {"restore_session", restore_session},
    {"fork_session", fork_session}, {"delete_snapshot", delete_snapshot},
    {"open_port", open_port},       {"close_port", close_port},
};

static tool_function *function_of(const json_t *tool)
{
    size_t i = 0;
    while (strcmp(functions[i].name, json_text_member(tool, "name")) != 0)
        i++;
    return functions[i].run;
}

/* Some models fill in every argument, with "" or an empty list for those that they do not mean. */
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
    const json_t *network = json_member(copy, "network"), *hosts = json_member(network, "allow");
    if (json_is_object(network) && json_object_size(network) == (json_is_array(hosts) ? 1 : 0) &&
        !json_array_size(hosts))
        (void)json_object_del(copy, "network");
    const json_t *secrets = json_member(copy, "secrets");
    if (json_is_array(secrets) && !json_array_size(secrets))
        (void)json_object_del(copy, "secrets");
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
    reply_add_refusal(&call->reply, err, call->session);
    if ((result == -ESHUTDOWN && err->kind == ERROR_CONFLICT) || !strcmp(err->field, "session_id"))
        reply_add_line(&call->reply, "Call create_session to get a session_id.");
}

int tools_call(const json_t *tool, json_t *arguments, struct request *request, struct hangup hangup,
               json_t **ret, struct error *err)
{
    json_auto_t *own_arguments = without_blanks(arguments);
    struct tool_call call = {request, hangup, own_arguments};
    int r = check_names(json_member(tool, "inputSchema"), (struct fields){own_arguments}, err);
    if (r >= 0)
        r = open_session(&call, err);
    if (r >= 0)
        r = function_of(tool)(&call, err);
    if (r < 0)
        explain_refusal(&call, r, err);
    session_release(call.session);

    json_auto_t *result = reply_finish(&call.reply);
    if (r == -EREMOTE)
        return r;
    if (r < 0 && err->kind == ERROR_INTERNAL) {
        log_error("%s failed: %s", json_text_member(tool, "name"), err->message);
        return r;
    }
    *ret = json_incref(result);
    return 0;
}
