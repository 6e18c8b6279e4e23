/* The fields of tools: `tools` in a request, and the results that a caller sends back. */
#include "schema/tools.h"

#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "schema/field_types.h"

enum {
    MAX_TOOLS = 256,
    MAX_NAME_BYTES = 64,
    MAX_DEFINITIONS_BYTES = 1 << 20,
    MAX_RESULTS = 1024,
};

#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

/* Models' APIs and MCP describe a tool in almost the same way, so people paste theirs. */
static int refuse_other_forms(struct fields tool, struct error *err)
{
    static const char *const schemas[] = {"input_schema", "inputSchema"};
    for (size_t i = 0; i < COUNT_OF(schemas); i++)
        if (json_member(tool.object, schemas[i]))
            return refuse_field(err, field_name(tool, schemas[i]).text,
                                "unknown field; the schema goes in parameters");
    if (json_member(tool.object, "function"))
        return refuse_field(err, field_name(tool, "function").text,
                            "unknown field; send this object itself as the tool");
    return 0;
}

static int check_name(struct fields tool, const char *name, struct error *err)
{
    struct field_name field = field_name(tool, "name");
    size_t size = strlen(name);
    if (size > MAX_NAME_BYTES || !strspn(name, LETTERS) ||
        strspn(name, LETTERS "0123456789_") != size)
        return refuse_value(err, field.text,
                            "a name that a program can call: a letter, and then at most 63 "
                            "letters, digits and underscores",
                            json_member(tool.object, "name"));
    if (!strcmp(name, "ToolError"))
        return refuse_field(err, field.text, "ToolError is the name of the tools' exception");
    return 0;
}

/* This checks only what a program's signatures are made from. The rest is the caller's own. */
static int check_parameters(struct fields tool, struct error *err)
{
    json_t *schema = NULL, *properties = NULL, *required = NULL;
    int r = field_object(tool, "parameters", &schema, err);
    struct field_name path = field_name(tool, "parameters");
    struct fields parameters = {schema, path.text};
    const json_t *type = json_member(schema, "type");
    if (type && !bytes_equal(json_bytes(type), bytes_of("object")))
        return refuse_value(err, field_name(parameters, "type").text,
                            "\"object\", since a tool takes its arguments by name", type);
    if (r >= 0)
        r = field_object(parameters, "properties", &properties, err);
    if (r >= 0)
        r = field_array(parameters, "required", &required, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(required); i++)
        r = expect_text(json_array_get(required, i),
                        field_element(field_name(parameters, "required").text, i).text, err);
    return r;
}

static int check_tool(const json_t *tools, size_t index, struct error *err)
{
    static const char *const known[] = {"name", "description", "parameters", NULL};
    struct field_name path = field_element("tools", index);
    struct fields tool = {json_array_get(tools, index), path.text};
    const char *name = "", *description = NULL;
    int r = refuse_other_forms(tool, err);
    if (r >= 0)
        r = fields_check(tool, known, err);
    if (r >= 0)
        r = field_require(tool, "name", err);
    if (r >= 0)
        r = field_text(tool, "name", &name, err);
    if (r >= 0)
        r = check_name(tool, name, err);
    for (size_t i = 0; r >= 0 && i < index; i++)
        if (!strcmp(name, json_text_member(json_array_get(tools, i), "name")))
            r = refuse_field(err, field_name(tool, "name").text, "tools[%zu] is also named %s", i,
                             name);
    if (r >= 0)
        r = field_text(tool, "description", &description, err);
    return r < 0 ? r : check_parameters(tool, err);
}

static int read_tools(struct field_value value, struct fields from, struct error *err)
{
    json_t *tools = NULL;
    int r = field_array(from, value.field->name, &tools, err);
    if (json_array_size(tools))
        *(json_t **)value.member = tools;
    return r;
}

static int check_tools(struct field_value value, struct error *err)
{
    const json_t *tools = *(json_t **)value.member;
    if (!tools)
        return 0;
    int r = expect_count(json_array_size(tools), MAX_TOOLS, "tools", "tools", err);
    if (r >= 0)
        r = expect_count(json_dumpb(tools, NULL, 0, JSON_COMPACT), MAX_DEFINITIONS_BYTES,
                         "bytes of JSON", "tools", err);
    for (size_t i = 0; r >= 0 && i < json_array_size(tools); i++)
        r = check_tool(tools, i, err);
    return r;
}

static void show_tools(struct field_value value, json_t *body)
{
    json_t *tools = *(json_t **)value.member;
    (void)json_object_set(body, value.field->name, tools ? tools : json_null());
}

const struct field_type tools_type = {.read = read_tools, .check = check_tools, .show = show_tools};

/* These are the languages whose interpreters load our code before the program's. */
static bool can_call_tools(const struct language *language)
{
    return language->warm_start == WARM_START_PYTHON || language->warm_start == WARM_START_NODE;
}

int complete_tools(struct job_request *request, struct error *err)
{
    const struct program *program = &request->program;
    if (!program->tools || can_call_tools(program->language))
        return 0;
    auto_buffer struct buffer list = {0};
    languages_add_list(&list, can_call_tools);
    return refuse_field(err, "tools", "a %s program cannot call tools; they go with %s",
                        program->language->name, list.data);
}

/* Results */

static int check_result(const json_t *results, size_t index, struct error *err)
{
    static const char *const known[] = {"id", "value", "error", NULL};
    struct field_name path = field_element("results", index);
    struct fields result = {json_array_get(results, index), path.text};
    const char *id = "";
    struct bytes error = {0};
    int r = fields_check(result, known, err);
    if (r >= 0)
        r = field_require(result, "id", err);
    if (r >= 0)
        r = field_text(result, "id", &id, err);
    if (r >= 0)
        r = field_bytes(result, "error", &error, err);
    for (size_t i = 0; r >= 0 && i < index; i++)
        if (!strcmp(id, json_text_member(json_array_get(results, i), "id")))
            r = refuse_field(err, field_name(result, "id").text,
                             "results[%zu] is for the same call", i);
    if (r < 0)
        return r;
    /* Null is a value like any other, unless there is an error beside it. */
    if (error.data && json_member(result.object, "value"))
        return refuse_field(err, path.text, "has both a value and an error; send one of them");
    if (!error.data && !json_object_get(result.object, "value"))
        return refuse_field(err, path.text,
                            "needs a value or an error; the value of a tool that returns nothing "
                            "is null");
    return 0;
}

int tool_results_read(const json_t *body, json_t **ret, struct error *err)
{
    static const char *const known[] = {"results", NULL};
    struct fields fields = {body};
    json_t *results = NULL;
    int r = fields_check(fields, known, err);
    if (r >= 0)
        r = field_require(fields, "results", err);
    if (r >= 0)
        r = field_array(fields, "results", &results, err);
    if (r >= 0 && !json_array_size(results))
        r = refuse_field(err, "results",
                         "is empty; to wait for the job, use GET /jobs/{id}?wait_ms=N");
    if (r >= 0)
        r = expect_count(json_array_size(results), MAX_RESULTS, "results", "results", err);
    for (size_t i = 0; r >= 0 && i < json_array_size(results); i++)
        r = check_result(results, i, err);
    if (r >= 0)
        *ret = results;
    return r;
}
