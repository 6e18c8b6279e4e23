#include "api/compat/e2b/command_line.h"

#include "base/json.h"

static bool is_word(const json_t *args, size_t index, const char *word)
{
    return bytes_equal(json_bytes(json_array_get(args, index)), bytes_of(word));
}

/* The script of `bash -l -c SCRIPT`, as clients send a command; or NULL. */
static json_t *script_of(const char *program, const json_t *args)
{
    size_t flag = is_word(args, 0, "-l") ? 1 : 0;
    bool is_bash = !strcmp(program, "/bin/bash") || !strcmp(program, "bash");
    bool is_script = is_word(args, flag, "-c") && json_array_size(args) == flag + 2;
    return is_bash && is_script ? json_array_get(args, flag + 1) : NULL;
}

static void add_quoted(struct buffer *code, const char *word)
{
    buffer_add_text(code, " '");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(code, "'\\''");
        else
            buffer_add(code, word, 1);
    }
    buffer_add_text(code, "'");
}

int e2b_command_code(struct fields process, json_t **ret, struct error *err)
{
    const char *program = "";
    json_t *args = NULL;
    int r = field_require(process, "cmd", err);
    if (r >= 0)
        r = field_text(process, "cmd", &program, err);
    if (r >= 0)
        r = field_array(process, "args", &args, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(args); i++)
        r = expect_text(json_array_get(args, i), field_element("args", i).text, err);
    if (r < 0)
        return r;

    json_t *script = script_of(program, args);
    if (script) {
        *ret = json_incref(script);
        return 0;
    }
    auto_buffer struct buffer code = {0};
    buffer_add_text(&code, "exec");
    add_quoted(&code, program);
    for (size_t i = 0; i < json_array_size(args); i++)
        add_quoted(&code, json_string_value(json_array_get(args, i)));
    *ret = json_of_bytes(buffer_bytes(&code));
    return 0;
}
