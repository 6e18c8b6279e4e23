#include "api/compat/sandbox_fusion_request.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "schema/fields.h"

enum { STANDARD_TIMEOUT_S = 10, MOST_FETCHES = 10000 };

enum { FUSION_PYTHON, FUSION_PYTEST, FUSION_NODEJS, FUSION_BASH, FUSION_CPP };
static const char *const languages[] = {"python", "pytest", "nodejs", "bash", "cpp", NULL};

/* The tests travel as a file, which the analysis reads too. */
#define PYTEST_FILE "test_main.py"
static const char pytest_launcher[] =
    "import pytest\n"
    "raise SystemExit(pytest.main(['-p', 'no:cacheprovider', '" PYTEST_FILE "']))\n";

bool fusion_lacks_pytest(const json_t *job)
{
    const json_t *error = json_object_get(job, "error");
    return json_integer_value(json_object_get(error, "line")) == 1 &&
           bytes_equal(json_bytes(json_object_get(error, "type")), bytes_of("ModuleNotFoundError"));
}

static void add_file(struct fusion_request *request, const char *path, json_t *content,
                     const char *encoding)
{
    (void)json_array_append_new(
        json_object_get(request->body, "files"),
        json_pack("{s:s, s:O, s:s}", "path", path, "content", content, "encoding", encoding));
}

static int read_code(struct fields sent, struct fusion_request *request, struct error *err)
{
    int language = FUSION_PYTHON;
    struct bytes text;
    int r = field_require(sent, "code", err);
    if (r >= 0)
        r = field_bytes(sent, "code", &text, err);
    if (r >= 0)
        r = field_require(sent, "language", err);
    if (r >= 0)
        r = field_choice(sent, "language", languages, &language, err);
    if (r < 0)
        return r;

    json_t *code = json_object_get(sent.object, "code");
    request->is_compiled = language == FUSION_CPP;
    request->is_pytest = language == FUSION_PYTEST;
    if (request->is_pytest) {
        add_file(request, PYTEST_FILE, code, "utf8");
        (void)json_object_set_new(request->body, "code", json_string(pytest_launcher));
    } else {
        (void)json_object_set(request->body, "code", code);
        (void)json_object_set_new(request->body, "language", json_string(languages[language]));
    }
    return 0;
}

static int read_number(struct fields sent, const char *name, double *value, struct error *err)
{
    const json_t *member = json_member(sent.object, name);
    if (member && !json_is_number(member))
        return refuse_value(err, name, "a number", member);
    if (member)
        *value = json_number_value(member);
    return 0;
}

/* Trainers ask for the same generous limits for every sample, and would score a refusal as a wrong
 * answer. Within the operator's ceiling, nearly every program ends as it would have. */
static void set_clamped(struct fusion_request *request, enum limit limit, double wanted)
{
    double least = (double)limit_range(limit).least, most = (double)config.max_limits.of[limit];
    (void)json_object_set_new(json_object_get(request->body, "limits"), limit_names[limit],
                              json_integer((json_int_t)(MIN(MAX(wanted, least), most) + 0.5)));
}

/* `compile_timeout` is not read: the compiler has limits of its own, and builds are shared. */
static int read_limits(struct fields sent, struct fusion_request *request, struct error *err)
{
    double seconds = STANDARD_TIMEOUT_S, memory_mb = -1;
    int r = read_number(sent, "run_timeout", &seconds, err);
    if (r >= 0)
        r = read_number(sent, "memory_limit_MB", &memory_mb, err);
    if (r < 0)
        return r;
    if (seconds <= 0)
        return refuse_value(err, "run_timeout", "more than 0 seconds",
                            json_object_get(sent.object, "run_timeout"));
    set_clamped(request, LIMIT_TIMEOUT_MS, seconds * 1000);
    if (memory_mb > 0)
        set_clamped(request, LIMIT_MEMORY_MB, memory_mb);
    return 0;
}

static int read_files(struct fields sent, struct fusion_request *request, struct error *err)
{
    json_t *files = NULL, *content;
    int r = field_object(sent, "files", &files, err);
    const char *name;
    json_object_foreach(files, name, content)
    {
        if (json_is_null(content))
            continue;
        auto_free char *path = NULL;
        r = workspace_path(name, "files", &path, err);
        if (r < 0)
            return r;
        add_file(request, path, content, "base64");
        (void)json_object_set(request->inputs, path, content);
    }
    return r;
}

static int read_fetches(struct fields sent, struct fusion_request *request, struct error *err)
{
    json_t *names = NULL;
    int r = field_array(sent, "fetch_files", &names, err);
    if (json_array_size(names) > MOST_FETCHES)
        return refuse_field(err, "fetch_files", "expected at most %d paths", MOST_FETCHES);
    for (size_t i = 0; r >= 0 && i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        struct field_name field = field_element("fetch_files", i);
        auto_free char *path = NULL;
        r = expect_text(name, field.text, err);
        if (r >= 0)
            r = workspace_path(json_string_value(name), field.text, &path, err);
        if (r >= 0)
            (void)json_object_set_new(request->fetches, json_string_value(name), json_string(path));
    }
    return r;
}

int fusion_request_parse(json_t *sent, struct fusion_request *ret, struct error *err)
{
    static int (*const steps[])(struct fields, struct fusion_request *, struct error *) = {
        read_files, read_code, read_limits, read_fetches};
    *ret = (struct fusion_request){
        .body = json_pack("{s:O?, s:[], s:{}}", "stdin", json_object_get(sent, "stdin"), "files",
                          "limits"),
        .inputs = json_object(),
        .fetches = json_object(),
    };
    int r = 0;
    for (size_t i = 0; r >= 0 && i < COUNT_OF(steps); i++)
        r = steps[i]((struct fields){sent}, ret, err);
    return r;
}

void fusion_request_free(struct fusion_request *request)
{
    json_decref(request->body);
    json_decref(request->inputs);
    json_decref(request->fetches);
}
