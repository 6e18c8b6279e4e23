#include "schema/request.h"

#include <limits.h>
#include <stddef.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "host/trust.h"
#include "languages/sources.h"
#include "network/secrets.h"
#include "network/webhook.h"
#include "schema/field_types.h"
#include "schema/source.h"
#include "schema/tools.h"

#define SESSION_SETTING \
    "is the session's, and a call cannot change it; name it when you create the session"
#define NO_TOOLS_IN_BATCH                                                                        \
    "cannot go in a batch, whose answer could not ask for their results; send each job to POST " \
    "/execute"
#define NOT_IN_SESSION "is for POST /execute, and a session's call does not take it"
#define BATCH_SETTING "is for the whole batch, not for one of its jobs"

static int complete_code(struct job_request *request, struct error *err)
{
    struct bytes code = request->program.code;
    size_t most = request->max_code_bytes ? request->max_code_bytes : MAX_CODE_BYTES;
    if (code.size > most)
        return error_set(err, ERROR_TOO_LARGE, 0, "code",
                         "is %zu bytes, and the most is %zu (%zu MiB); send data as files or stdin",
                         code.size, most, most >> 20);
    sha256_hex(code, request->sha256);

    code = utf8_without_bom(code);
    auto_buffer struct buffer inside = {0};
    if (unfence(code, &inside))
        code = utf8_without_bom(keep_bytes(&request->storage, &inside));
    request->program.code = code;
    return 0;
}

static int complete_environment(struct job_request *request, struct error *err)
{
    const struct language *language = request->program.language;
    if (!request->environment || request->use == REQUEST_DEFAULTS || language->uses_environments)
        return 0;
    auto_buffer struct buffer list = {0};
    languages_add_list(&list, language_uses_environments);
    return refuse_field(err, "environment",
                        "holds Python packages, so it goes with %s, not with %s", list.data,
                        language->name);
}

static int complete_compile_args(struct job_request *request, struct error *err)
{
    const struct program *program = &request->program;
    if (!program->compile_args.count || request->use == REQUEST_DEFAULTS)
        return 0;
    if (request->use == REQUEST_SESSION_CALL)
        return refuse_field(err, "compile_args", "is for POST /execute; a session has no compiler");
    if (language_has_compiler(program->language))
        return 0;
    auto_buffer struct buffer list = {0};
    languages_add_list(&list, language_has_compiler);
    return refuse_field(err, "compile_args",
                        "%s has no compiler; this goes with %s. The program's own arguments go "
                        "in args",
                        program->language->name, list.data);
}

static int complete_main_file(struct job_request *request, struct error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    const char *name = request->program.main_file;
    if (!name || (!strchr(".-", *name) && !name[strspn(name, allowed)] && strlen(name) <= NAME_MAX))
        return 0;
    return refuse_field(err, "main_file",
                        "expected a name such as solution.py, of letters, digits, \"_\", and "
                        "after the first also \".\" and \"-\"");
}

/* The script's name must end in .sh, because the analysis goes by that to read it. */
static int complete_compile_script(struct job_request *request, struct error *err)
{
    const struct program *program = &request->program;
    const char *script = program->compile_script;
    if (!script || request->use == REQUEST_DEFAULTS)
        return 0;
    if (strcmp(program->language->name, "bash") != 0 || language_has_compiler(program->language))
        return refuse_field(err, "compile_script", "goes with bash, not with %s",
                            program->language->name);
    for (size_t i = 0; i < program->file_count; i++)
        if (!strcmp(program->files[i].path, script) && bytes_end_with(bytes_of(script), ".sh"))
            return 0;
    return refuse_field(err, "compile_script",
                        "expected the path of one of `files` that ends in .sh, such as build.sh");
}

static int complete_tolerance(struct job_request *request, struct error *err)
{
    const struct expectation *expectation = &request->program.expectation;
    if (expectation->tolerance < 0 || expectation->mode == COMPARE_TOKENS ||
        request->use == REQUEST_DEFAULTS)
        return 0;
    return refuse_field(err, "tolerance", "goes with \"compare\": \"tokens\", not with \"%s\"",
                        compare_mode_names[expectation->mode]);
}

static void fill_limits(struct limits *limits, const struct limits *defaults)
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (!limits->of[limit])
            limits->of[limit] = defaults->of[limit];
}

static int complete_limits(struct job_request *request, struct error *err)
{
    struct limits *limits = &request->program.limits;
    for (int limit = 0; request->use == REQUEST_SESSION_CALL && limit < LIMIT_COUNT; limit++)
        if (limits->of[limit] && limit != LIMIT_TIMEOUT_MS && limit != LIMIT_TOOL_TIMEOUT_MS)
            return refuse_field(err, field_key("limits", limit_names[limit]).text, SESSION_SETTING);
    fill_limits(limits, &request->default_limits);
    return 0;
}

static int complete_files(struct job_request *request, struct error *err)
{
    if (request->use == REQUEST_DEFAULTS)
        return 0;
    /* A session's calls are not files, so main.py is a name like any other there. */
    auto_free char *main_file =
        request->use == REQUEST_SESSION_CALL ? NULL : sources_main_file(&request->program);
    return check_files_fit(&request->program, main_file, err);
}

static int grant_network(struct network_access *access, const struct caller *caller,
                         struct strings *env, struct error *err)
{
    int r = network_access_grant(access, caller->owner, err);
    if (r < 0)
        return r;
    if (access->secrets.count || (access->allow.count && trust_has_operators_authorities()))
        trust_add_variables(env);
    return secrets_add_variables(caller->owner, &access->secrets, env, err);
}

static int complete_network(struct job_request *request, struct error *err)
{
    return grant_network(&request->program.network, &request->caller, &request->program.env, err);
}

static int complete_analysis(struct job_request *request, struct error *err)
{
    if (request->analysis <= request->caller.analysis)
        return 0;
    return error_set(err, ERROR_FORBIDDEN, 0, "analysis",
                     "\"%s\" is laxer than \"%s\", the laxest that this caller may ask for; the"
                     " operator sets that with --analysis, on the service or on a key",
                     analysis_mode_names[request->analysis],
                     analysis_mode_names[request->caller.analysis]);
}

/* Only a batch knows whether its jobs are asynchronous, so it checks them itself. */
static int complete_callback(struct job_request *request, struct error *err)
{
    if (!request->callback.url || request->use == REQUEST_ANALYZE)
        return 0;
    if (!request->async && request->use != REQUEST_BATCH_JOB && request->use != REQUEST_DEFAULTS)
        return refuse_field(err, "callback", "is for an asynchronous job; add \"async\": true");
    return webhook_check_url(request->callback.url, "callback.url", err);
}

enum {
    ANALYZE = 1 << REQUEST_ANALYZE,
    BATCH = 1 << REQUEST_BATCH_JOB | 1 << REQUEST_DEFAULTS,
    CALL = 1 << REQUEST_SESSION_CALL,
    SESSION = 1 << REQUEST_SESSION,
    JOBS = 1 << REQUEST_EXECUTE | ANALYZE | BATCH | CALL,
};

#define IN_JOB(member) offsetof(struct job_request, member)
#define IN_SESSION(member) offsetof(struct session_request, member)

const char *const on_idle_names[] = {"end", "pause", NULL};

/* Fields are checked in this order, so a row comes after those that its `complete` reads. */
static const struct field table[] = {
    {"code", &bytes_type, JOBS, IN_JOB(program.code), .required = true,
     .synonyms = {"source", "source_code", "script", "program"}, .complete = complete_code},
    {"language", &language_type, JOBS, IN_JOB(program.language)},
    {"environment", &text_type, (JOBS & ~CALL) | SESSION, IN_JOB(environment),
     IN_SESSION(environment), .refusals = {[REQUEST_SESSION_CALL] = SESSION_SETTING},
     .complete = complete_environment},
    {"stdin", &bytes_type, JOBS, IN_JOB(program.input), .encoding = "stdin_encoding",
     .synonyms = {"input"}},
    {"expected_output", &optional_bytes_type, JOBS, IN_JOB(program.expectation.output),
     .encoding = "expected_output_encoding",
     .synonyms = {"expected", "expected_stdout", "output", "answer"}},
    {"compare", &choice_type, JOBS, IN_JOB(program.expectation.mode), .choices = compare_mode_names,
     .synonyms = {"checker", "comparison"}},
    {"tolerance", &number_type, JOBS, IN_JOB(program.expectation.tolerance),
     .synonyms = {"epsilon", "eps", "float_tolerance"}, .complete = complete_tolerance},
    {"args", &args_type, JOBS, IN_JOB(program.args), .max = 16384, .synonyms = {"arguments"}},
    {"compile_args", &args_type, JOBS, IN_JOB(program.compile_args), .max = 1024,
     .synonyms = {"compiler_options", "compiler_args", "compile_flags", "cflags"},
     .complete = complete_compile_args},
    {"env", &env_type, JOBS | SESSION, IN_JOB(program.env), IN_SESSION(env),
     .synonyms = {"env_vars"}},
    {"limits", &limits_type, JOBS | SESSION, IN_JOB(program.limits), IN_SESSION(limits),
     .complete = complete_limits},
    {"main_file", &text_type, JOBS & ~CALL, IN_JOB(program.main_file),
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION}, .synonyms = {"filename"},
     .complete = complete_main_file},
    {"files", &files_type, JOBS, IN_JOB(program), .complete = complete_files},
    {"compile_script", &text_type, JOBS & ~CALL, IN_JOB(program.compile_script),
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION}, .complete = complete_compile_script},
    {"network", &network_type, (JOBS & ~CALL) | SESSION, IN_JOB(program.network),
     IN_SESSION(network), .refusals = {[REQUEST_SESSION_CALL] = SESSION_SETTING},
     .synonyms = {"allow_hosts", "allowed_hosts", "internet", "allow_internet_access"},
     .complete = complete_network},
    /* Reading `network` clears the member that this row fills, so this comes after it. */
    {"secrets", &secrets_type, (JOBS & ~CALL) | SESSION, IN_JOB(program.network.secrets),
     IN_SESSION(network.secrets), .refusals = {[REQUEST_SESSION_CALL] = SESSION_SETTING}},
    {"tools", &tools_type, JOBS & ~BATCH, IN_JOB(program.tools), .synonyms = {"tool", "functions"},
     .refusals = {[REQUEST_BATCH_JOB] = NO_TOOLS_IN_BATCH,
                  [REQUEST_DEFAULTS] = NO_TOOLS_IN_BATCH,
                  [REQUEST_SESSION] = "go with each call, in POST /sessions/{id}/execute"},
     .complete = complete_tools},
    {"metadata", &metadata_type, JOBS | SESSION, IN_JOB(metadata), IN_SESSION(metadata),
     .synonyms = {"tags"}},
    {"context", &bytes_type, JOBS, IN_JOB(context)},
    {"analysis", &choice_type, JOBS, IN_JOB(analysis), .choices = analysis_mode_names,
     .complete = complete_analysis},
    {"line_buffered", &boolean_type, JOBS, IN_JOB(program.line_buffered),
     .defaults = {[REQUEST_EXECUTE] = true, [REQUEST_SESSION_CALL] = true}},
    {"stack_mb", &integer_type, JOBS & ~CALL, IN_JOB(program.stack_mb), .max = 1 << 20,
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION}, .synonyms = {"stack_limit"}},
    {"stderr_to_stdout", &boolean_type, JOBS & ~CALL, IN_JOB(program.stderr_to_stdout),
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION},
     .synonyms = {"redirect_stderr_to_stdout"}},
    {"raw_output", &boolean_type, JOBS & ~CALL, IN_JOB(program.raw_output),
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION}},
    {"compile_output", &boolean_type, JOBS & ~CALL, IN_JOB(program.compile_output),
     .refusals = {[REQUEST_SESSION_CALL] = NOT_IN_SESSION}},
    {"inline_bytes", &integer_type, JOBS, IN_JOB(inline_bytes), .max = 64 * MIB,
     .defaults = {[REQUEST_EXECUTE] = 8 * MIB, [REQUEST_BATCH_JOB] = 8 * MIB}},
    {"async", &boolean_type, JOBS & ~BATCH, IN_JOB(async),
     .refusals = {[REQUEST_BATCH_JOB] = BATCH_SETTING, [REQUEST_DEFAULTS] = BATCH_SETTING}},
    {"callback", &callback_type, JOBS, IN_JOB(callback), .synonyms = {"callback_url", "webhook"},
     .complete = complete_callback},
    {"refresh", &boolean_type, ANALYZE, IN_JOB(refresh)},
    {"idle_timeout_ms", &integer_type, SESSION, .in_session = IN_SESSION(idle_timeout_ms),
     .min = 100, .max = MAX_SESSION_IDLE_MS, .defaults = {[REQUEST_SESSION] = 900000}},
    {"on_idle", &choice_type, SESSION, .in_session = IN_SESSION(on_idle), .choices = on_idle_names,
     .synonyms = {"auto_pause", "autoPause"}},
    {"snapshot", &text_type, SESSION, .in_session = IN_SESSION(snapshot),
     .synonyms = {"snapshot_id"}},
};

#define FOR_EACH_FIELD(field, wanted_uses)                                                  \
    for (const struct field *(field) = table; (field) < table + COUNT_OF(table); (field)++) \
        if ((field)->uses & (wanted_uses))

/* A row can have two names, its own and that of its encoding. */
static const char *names_by_use[REQUEST_USE_COUNT][2 * COUNT_OF(table) + 1];
const char *program_parameters[2 * COUNT_OF(table) + LIMIT_COUNT + 1];

__attribute__((constructor)) static void list_names(void)
{
    for (int use = 0; use < REQUEST_USE_COUNT; use++) {
        const char **name = names_by_use[use];
        FOR_EACH_FIELD(field, 1U << use)
        {
            *name++ = field->name;
            if (field->encoding)
                *name++ = field->encoding;
        }
    }

    const char **parameter = program_parameters;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        *parameter++ = limit_names[limit];
    FOR_EACH_FIELD(field, JOBS)
    {
        /* The code is the body itself. */
        if (!field->type->from_query || field->in_job == IN_JOB(program.code))
            continue;
        *parameter++ = field->type->has_keys ? xformat("%s.*", field->name) : field->name;
        if (field->encoding)
            *parameter++ = field->encoding;
    }
}

/* Unknown fields. */

/* Returns the limit that a name such as "timeout", "timeoutMs" or "memory_limit" means, or NULL. */
static const char *limit_meant_by(const char *name)
{
    if (name_index(limit_names, name) >= 0)
        return name;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        /* The first word tells, except that "tool" and "network" also begin other fields' names. */
        const char *second = limit == LIMIT_TOOL_TIMEOUT_MS ? "time"
                             : limit == LIMIT_NETWORK_MB    ? "limit"
                                                            : "";
        if (!strncasecmp(name, limit_names[limit], strcspn(limit_names[limit], "_")) &&
            strcasestr(name, second))
            return limit_names[limit];
    }
    return NULL;
}

/* People expect a program's body to have these fields, which belong on another route. */
static const struct {
    const char *name, *advice;
} misplaced[] = {
    {"packages", "PUT /environments/{name} installs packages, and `environment` names it"},
    {"requirements", "PUT /environments/{name} installs packages, and `environment` names it"},
    {"session_id", "a call of a session goes to POST /sessions/{id}/execute"},
    {"jobs", "several jobs go to POST /batch"},
    {"refresh", "it is for POST /analyze"},
};

static int refuse_if_recognised(struct fields fields, const char *name, const char *const *known,
                                struct error *err)
{
    struct field_name unknown = field_name(fields, name);
    const char *limit = limit_meant_by(name);
    if (limit && name_index(known, "limits") >= 0)
        return refuse_field(err, unknown.text,
                            "unknown field; the nearest is %s.%s, as in {\"limits\": {\"%s\": N}}",
                            field_name(fields, "limits").text, limit, limit);
    FOR_EACH_FIELD(field, JOBS | SESSION)
    {
        for (size_t i = 0; i < COUNT_OF(field->synonyms) && field->synonyms[i]; i++)
            if (!strcmp(name, field->synonyms[i]) && name_index(known, field->name) >= 0)
                return refuse_field(err, unknown.text, "unknown field; the nearest is %s",
                                    field_name(fields, field->name).text);
    }
    for (size_t i = 0; i < COUNT_OF(misplaced); i++)
        if (!strcmp(name, misplaced[i].name))
            return refuse_field(err, unknown.text, "unknown field; %s. The nearest here is %s",
                                misplaced[i].advice, nearest_name(known, name));
    return 0;
}

int fields_check_body(struct fields fields, const char *const *known, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)fields.object, name, value)
    {
        bool is_unknown = !json_is_null(value) && name_index(known, name) < 0;
        int r = is_unknown ? refuse_if_recognised(fields, name, known, err) : 0;
        if (r < 0)
            return r;
    }
    return fields_check(fields, known, err);
}

/* What job and session requests have in common. `request` is the struct that goes with `use`. */

static struct field_value value_of(const struct field *field, enum request_use use, void *request)
{
    if (use == REQUEST_SESSION)
        return (struct field_value){field, use, (char *)request + field->in_session};
    return (struct field_value){field, use, (char *)request + field->in_job,
                                &((struct job_request *)request)->storage};
}

static void set_defaults(enum request_use use, void *request)
{
    FOR_EACH_FIELD(field, 1U << use)
    {
        if (field->type->set_default)
            field->type->set_default(value_of(field, use, request));
    }
}

static int read_fields(enum request_use use, void *request, const json_t *object, struct error *err)
{
    FOR_EACH_FIELD(field, JOBS | SESSION)
    {
        if (field->refusals[use] && json_member(object, field->name))
            return refuse_field(err, field->name, "%s", field->refusals[use]);
    }
    struct fields from = {object};
    int r = fields_check_body(from, names_by_use[use], err);
    FOR_EACH_FIELD(field, 1U << use)
    {
        if (r >= 0 && field->required && use != REQUEST_DEFAULTS)
            r = field_require(from, field->name, err);
        if (r >= 0)
            r = field->type->read(value_of(field, use, request), from, err);
    }
    return r;
}

static int check_fields(enum request_use use, void *request, struct error *err)
{
    int r = 0;
    FOR_EACH_FIELD(field, 1U << use)
    {
        if (r >= 0 && field->type->check)
            r = field->type->check(value_of(field, use, request), err);
    }
    return r;
}

static void free_fields(enum request_use use, void *request)
{
    FOR_EACH_FIELD(field, 1U << use)
    {
        if (field->type->free)
            field->type->free(value_of(field, use, request).member);
    }
}

json_t *protocol_metadata(const char *protocol)
{
    return json_pack("{s:s}", "protocol", protocol);
}

/* Job requests. */

struct job_request *job_request_new(enum request_use use, const struct caller *caller,
                                    const struct limits *default_limits)
{
    struct job_request *request = NEW(struct job_request);
    *request = (struct job_request){
        .use = use,
        .caller = *caller,
        .default_limits = *default_limits,
        .program.owner = request->caller.owner,
        .program.is_session_call = use == REQUEST_SESSION_CALL,
        .analysis = caller->analysis,
    };
    set_defaults(use, request);
    return request;
}

int job_request_read(struct job_request *request, const json_t *object, struct error *err)
{
    return read_fields(request->use, request, object, err);
}

static void show_fields(struct job_request *request)
{
    /* Showing a field copies its bytes, so the earlier storage is not needed afterwards. */
    auto_strings struct strings earlier = request->storage;
    request->storage = (struct strings){0};
    request->body = json_object();
    FOR_EACH_FIELD(field, 1U << request->use)
    {
        field->type->show(value_of(field, request->use, request), request->body);
    }
}

/* Writes the shortest native body that asks for the same. */
static void write_body(struct job_request *request)
{
    auto_request struct job_request *plain =
        job_request_new(request->use, &request->caller, &request->default_limits);
    show_fields(plain);
    show_fields(request);
    FOR_EACH_FIELD(field, 1U << request->use)
    {
        json_t *shown = json_object_get(request->body, field->name);
        if (!field->required && json_equal(shown, json_object_get(plain->body, field->name)))
            (void)json_object_del(request->body, field->name);
    }
}

int job_request_finish(struct job_request *request, struct error *err)
{
    int r = check_fields(request->use, request, err);
    if (r >= 0 && !request->body)
        write_body(request);
    FOR_EACH_FIELD(field, 1U << request->use)
    {
        if (r >= 0 && field->complete)
            r = field->complete(request, err);
    }
    return r;
}

int job_request_parse(json_t *body, enum request_use use, const struct caller *caller,
                      const struct limits *default_limits, struct job_request **ret,
                      struct error *err)
{
    auto_request struct job_request *request = job_request_new(use, caller, default_limits);
    request->body = json_incref(body);
    int r = job_request_read(request, body, err);
    if (r >= 0)
        r = job_request_finish(request, err);
    if (r >= 0)
        *ret = TAKE(request);
    return r;
}

void job_request_free(struct job_request *request)
{
    if (!request)
        return;
    free_fields(request->use, request);
    network_access_free(&request->program.network); /* A call has its session's, and no field. */
    strings_free(&request->storage);
    json_decref(request->body);
    free(request);
}

/* Session requests. */

struct session_request session_request_new(const struct caller *caller)
{
    struct session_request request = {.caller = *caller};
    set_defaults(REQUEST_SESSION, &request);
    return request;
}

int session_request_read(struct session_request *request, const json_t *object, struct error *err)
{
    request->given = object;
    return read_fields(REQUEST_SESSION, request, object, err);
}

int session_request_finish(struct session_request *request, struct error *err)
{
    int r = check_fields(REQUEST_SESSION, request, err);
    fill_limits(&request->limits, &config.session_limits);
    request->body = json_object();
    FOR_EACH_FIELD(field, SESSION)
    {
        if (r >= 0)
            field->type->show(value_of(field, REQUEST_SESSION, request), request->body);
    }
    return r < 0 ? r : grant_network(&request->network, &request->caller, &request->env, err);
}

void session_request_free(struct session_request *request)
{
    free_fields(REQUEST_SESSION, request);
    json_decref(request->body);
}

/* Query parameters. */

static json_t *parameter_value(const char *name, json_t *text)
{
    FOR_EACH_FIELD(field, JOBS)
    {
        if (!strcmp(field->name, name) && field->type->from_query)
            return field->type->from_query(text);
    }
    return json_incref(text);
}

/* "a.b" names the key b of the field a, and a limit may go without its "limits.". */
void body_set_parameter(json_t *body, const char *name, json_t *text)
{
    bool is_limit = name_index(limit_names, name) >= 0;
    auto_free char *field = is_limit ? xformat("limits.%s", name) : xstrdup(name);
    char *key = strchr(field, '.');
    if (!key) {
        (void)json_object_set_new(body, field, parameter_value(field, text));
        return;
    }
    *key++ = '\0';
    if (!json_object_get(body, field))
        (void)json_object_set_new(body, field, json_object());
    (void)json_object_set_new(json_object_get(body, field), key, parameter_value(field, text));
}

/* A batch's defaults. */

bool is_batch_job_field(const char *name)
{
    return name_index(names_by_use[REQUEST_BATCH_JOB], name) >= 0;
}

json_t *merge_bodies(json_t *defaults, json_t *own)
{
    json_t *merged = merge_objects(defaults, own);
    FOR_EACH_FIELD(field, BATCH)
    {
        json_t *under = json_member(defaults, field->name), *over = json_member(own, field->name);
        /* A value of another type than the default's is left for the parser to refuse. */
        if (field->type->merge && under && over && json_typeof(under) == json_typeof(over))
            (void)json_object_set_new(merged, field->name, field->type->merge(under, over));
    }
    return merged;
}

json_t *decode_defaults(json_t *defaults)
{
    json_t *decoded = json_copy(defaults);
    FOR_EACH_FIELD(field, BATCH)
    {
        if (field->type->decode)
            field->type->decode(field, decoded);
    }
    return decoded;
}

json_t *merge_decoded(json_t *defaults, json_t *decoded, json_t *own)
{
    json_t *merged = merge_bodies(decoded, own);
    /* A job that has bytes without their encoding, or the reverse, inherits the other as sent. */
    FOR_EACH_FIELD(field, BATCH)
    {
        if (!field->encoding ||
            !json_member(own, field->name) == !json_member(own, field->encoding))
            continue;
        const char *missing = json_member(own, field->name) ? field->encoding : field->name;
        if (json_member(defaults, missing))
            (void)json_object_set(merged, missing, json_member(defaults, missing));
    }
    return merged;
}
