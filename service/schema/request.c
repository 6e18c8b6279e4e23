#include "schema/request.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "schema/fields.h"
#include "schema/request_fence.h"
#include "schema/request_files.h"

enum { INLINE_STANDARD_BYTES = 8 * MIB, INLINE_MOST_BYTES = 64 * MIB };

#define COMMON_FIELDS                                                                     \
    "code", "language", "stdin", "stdin_encoding", "args", "env", "files", "environment", \
        "context", "analysis", "limits", "metadata", "line_buffered", "inline_bytes"

static const char *const execute_fields[] = {COMMON_FIELDS, "async", NULL};
static const char *const analyze_fields[] = {COMMON_FIELDS, "async", "refresh", NULL};
static const char *const batch_job_fields[] = {COMMON_FIELDS, NULL};

/* What differs between the uses of a body. */
static const struct use {
    const char *const *fields;
    bool runs, in_session, line_buffered, is_partial;
    int64_t inline_bytes;
} uses[] = {
    [REQUEST_EXECUTE] = {execute_fields, .runs = true, .line_buffered = true,
                         .inline_bytes = INLINE_STANDARD_BYTES},
    [REQUEST_ANALYZE] = {analyze_fields},
    [REQUEST_BATCH_JOB] = {batch_job_fields, .runs = true, .inline_bytes = INLINE_STANDARD_BYTES},
    [REQUEST_DEFAULTS] = {batch_job_fields, .is_partial = true},
    [REQUEST_SESSION_CALL] = {execute_fields, .runs = true, .in_session = true,
                              .line_buffered = true},
};

struct parse {
    struct job_request *request;
    struct program *program;
    struct fields body;
    const struct use *use;
};

bool is_batch_job_field(const char *name)
{
    return name_index(batch_job_fields, name) >= 0;
}

static int check_names(const struct parse *parse, struct error *err)
{
    if (parse->use->fields == batch_job_fields && json_member(parse->body.object, "async"))
        return refuse_field(err, "async", "is for the whole batch, not for one of its jobs");
    return fields_check_body(parse->body, parse->use->fields, err);
}

static int refuse_session_settings(const struct parse *parse, struct error *err)
{
    static const char advice[] = "is the session's, and a call cannot change it; name it when you"
                                 " create the session";
    if (!parse->use->in_session)
        return 0;
    if (json_member(parse->body.object, "environment"))
        return refuse_field(err, "environment", "%s", advice);
    struct fields limits = {json_member(parse->body.object, "limits"), "limits"};
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (limit != LIMIT_TIMEOUT_MS && json_member(limits.object, limit_names[limit]))
            return refuse_field(err, field_name(limits, limit_names[limit]).text, "%s", advice);
    return 0;
}

static int read_code(const struct parse *parse, struct error *err)
{
    struct bytes code = bytes_of("");
    int r = parse->use->is_partial ? 0 : field_require(parse->body, "code", err);
    if (r >= 0)
        r = field_bytes(parse->body, "code", &code, err);
    if (r < 0)
        return r;
    if (code.size > CODE_MOST_BYTES)
        return error_set(err, ERROR_TOO_LARGE, 0, "code",
                         "is %zu bytes, and the most is %d (1 MiB); send data as files or stdin",
                         code.size, CODE_MOST_BYTES);
    sha256_hex(code, parse->request->sha256);

    code = utf8_without_bom(code);
    auto_buffer struct buffer inside = {0};
    if (unfence(code, &inside))
        code = utf8_without_bom(request_keep(parse->request, &inside));
    parse->program->code = code;
    return 0;
}

static bool is_usable(const struct use *use, const struct language *language)
{
    return (!use->in_session || language->session != SESSION_NONE) &&
           (!use->runs || language_is_installed(language));
}

static int refuse_language(const struct parse *parse, const struct language *known,
                           struct error *err)
{
    auto_strings struct strings usable = {0};
    for (const struct language *language = languages_first(); language; language = language->next)
        if (is_usable(parse->use, language))
            strings_add(&usable, language->name);
    auto_buffer struct buffer list = {0};
    if (usable.count)
        add_name_list(&list, (const char *const *)usable.items);

    if (!known)
        return refuse_value(err, "language", buffer_bytes(&list).data,
                            json_object_get(parse->body.object, "language"));
    bool lacks_sessions = parse->use->in_session && known->session == SESSION_NONE;
    return refuse_field(err, "language", "%s %s; expected %s", known->name,
                        lacks_sessions ? "cannot run in a session" : "is not installed",
                        buffer_bytes(&list).data);
}

static int read_language(const struct parse *parse, struct error *err)
{
    const char *name = language_default()->name;
    int r = field_text(parse->body, "language", &name, err);
    if (r < 0)
        return r;
    const struct language *language = language_find(name);
    if (!language || !is_usable(parse->use, language))
        return refuse_language(parse, language, err);
    parse->program->language = language;
    return 0;
}

static int read_environment(const struct parse *parse, struct error *err)
{
    int r = field_text(parse->body, "environment", &parse->request->environment, err);
    if (r < 0 || !parse->request->environment || parse->use->is_partial ||
        parse->program->language->uses_environments)
        return r;
    return refuse_field(err, "environment",
                        "holds Python packages, so it goes with python or bash, not with %s",
                        parse->program->language->name);
}

static int read_settings(const struct parse *parse, struct error *err)
{
    int r = field_args(parse->body, &parse->program->args, err);
    if (r >= 0)
        r = field_env(parse->body, &parse->program->env, err);
    if (r >= 0)
        r = field_limits(parse->body, &parse->program->limits, err);
    return r < 0 ? r : field_metadata(parse->body, &parse->request->metadata, err);
}

static int read_inputs(const struct parse *parse, struct error *err)
{
    /* A session's calls are not files, so main.py is a name like any other there. */
    const char *main_file = parse->use->in_session ? NULL : parse->program->language->file;
    int r = request_read_stdin(parse->request, err);
    if (r >= 0)
        r = request_read_files(parse->request, err);
    if (r < 0 || parse->use->is_partial)
        return r;
    return request_check_files(parse->program, main_file, err);
}

static int read_options(const struct parse *parse, struct error *err)
{
    struct job_request *request = parse->request;
    int r = field_boolean(parse->body, "line_buffered", &parse->program->line_buffered, err);
    if (r >= 0)
        r = field_boolean(parse->body, "async", &request->async, err);
    if (r >= 0)
        r = field_boolean(parse->body, "refresh", &request->refresh, err);
    if (r >= 0)
        r = field_integer(parse->body, "inline_bytes", 0, INLINE_MOST_BYTES, &request->inline_bytes,
                          err);
    return r < 0 ? r : field_bytes(parse->body, "context", &request->context, err);
}

static int read_analysis_mode(const struct parse *parse, struct error *err)
{
    int laxest = (int)parse->request->caller.analysis, mode = laxest;
    int r = field_choice(parse->body, "analysis", analysis_mode_names, &mode, err);
    if (r < 0)
        return r;
    if (mode > laxest)
        return error_set(err, ERROR_FORBIDDEN, 0, "analysis",
                         "\"%s\" is laxer than \"%s\", the laxest that this caller may ask for; the"
                         " operator sets that with --analysis, on the service or on a key",
                         analysis_mode_names[mode], analysis_mode_names[laxest]);
    parse->request->analysis = mode;
    return 0;
}

/* In this order: the inputs depend on the code, the language and the limits. */
static int (*const steps[])(const struct parse *parse, struct error *err) = {
    check_names,        refuse_session_settings, read_code,   read_language,
    read_environment,   read_settings,           read_inputs, read_options,
    read_analysis_mode,
};

int job_request_parse(json_t *body, enum request_use use, const struct caller *caller,
                      const struct limits *defaults, struct job_request **ret, struct error *err)
{
    auto_request struct job_request *request = NEW(struct job_request);
    *request = (struct job_request){
        .body = json_incref(body),
        .caller = *caller,
        .program = {.limits = *defaults,
                    .line_buffered = uses[use].line_buffered,
                    .owner = request->caller.owner},
        .context = bytes_of(""),
        .inline_bytes = uses[use].inline_bytes,
    };
    struct parse parse = {request, &request->program, {body}, &uses[use]};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int r = steps[i](&parse, err);
        if (r < 0)
            return r;
    }
    *ret = TAKE(request);
    return 0;
}

void job_request_free(struct job_request *request)
{
    if (!request)
        return;
    for (size_t i = 0; i < request->program.file_count; i++)
        free((char *)request->program.files[i].path);
    free(request->program.files);
    strings_free(&request->program.args);
    strings_free(&request->program.env);
    for (size_t i = 0; i < request->decoded_count; i++)
        buffer_free(&request->decoded[i]);
    free(request->decoded);
    json_decref(request->metadata);
    json_decref(request->body);
    free(request);
}

int session_request_parse(const json_t *body, const struct caller *caller,
                          struct session_request *ret, struct error *err)
{
    static const char *const known[] = {"environment",     "env", "limits", "metadata",
                                        "idle_timeout_ms", NULL};
    *ret = (struct session_request){*caller, .limits = config.session_limits,
                                    .idle_timeout_ms = 900000};
    struct fields fields = {body};
    int r = fields_check_body(fields, known, err);
    if (r >= 0)
        r = field_text(fields, "environment", &ret->environment, err);
    if (r >= 0)
        r = field_env(fields, &ret->env, err);
    if (r >= 0)
        r = field_limits(fields, &ret->limits, err);
    if (r >= 0)
        r = field_metadata(fields, &ret->metadata, err);
    if (r >= 0)
        r = field_integer(fields, "idle_timeout_ms", 100, SESSION_MOST_IDLE_MS,
                          &ret->idle_timeout_ms, err);
    return r;
}

void session_request_free(struct session_request *request)
{
    strings_free(&request->env);
    json_decref(request->metadata);
}
