/* Input files that JavaScript requires or imports, and that C includes. Each is read where it is
 * first named, with the same variables as the code that names it. */
#include "analysis/rules/inputs.h"
#include "analysis/rules/places.h"
#include "analysis/rules/script/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

static struct file_use *find_module(struct scan *scan, const char *name)
{
    static const char *const endings[] = {"", ".js", ".cjs", ".mjs", ".ts", ".json", "/index.js"};
    const char *file = scan->file ? scan->file : "";
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        auto_free char *path = *name == '/'
                                   ? xformat("%s%s", name, endings[i])
                                   : xformat("/workspace/%.*s%s%s", (int)(basename(file) - file),
                                             file, name, endings[i]);
        struct file_use *use = inputs_find_file(scan, resolve_path(scan, path));
        if (use)
            return use;
    }
    return NULL;
}

/* The tokens are kept, since the module's functions are called later. */
static struct operand read_module(struct reader *reader, const struct input_file *file)
{
    struct scan *scan = reader->scan;
    bool is_data = bytes_end_with(bytes_of(file->path), ".json");
    auto_free struct token *tokens =
        script_tokenise(scan, reader->syntax, scan_text(scan, file->content));
    size_t count = 1;
    while (tokens[count - 1].kind != TOKEN_END)
        count++;
    struct token *kept = scan_allocate(scan, count * sizeof *kept);
    memcpy(kept, tokens, count * sizeof *kept);

    struct reader outer = *reader;
    struct binding *exports = names_obtain(&reader->members, "module.exports");
    struct operand outer_exports = operand_in(exports);
    bind_operand(exports, module_named("exports"));
    reader->declaring = NULL;
    struct stretch module = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    if (is_data) {
        reader->at = kept;
        reader->end = reader->last = kept + count - 1;
        bind_operand(exports, read_expression(reader));
    } else {
        read_source(reader, kept);
    }
    (void)flow_leave(scan, &module, ~0U);
    reader->at = outer.at;
    reader->end = outer.end;
    reader->last = outer.last;
    reader->declaring = outer.declaring;
    reader->returned = outer.returned;
    struct operand result = operand_in(exports);
    bind_operand(exports, outer_exports);
    return result;
}

struct operand load_module(struct reader *reader, const char *name)
{
    struct scan *scan = reader->scan;
    if (!scan->report->files || reader->syntax == SYNTAX_PYTHON)
        return module_named(name);
    bool is_path = is_c(reader->syntax) || strchr("./" HOLE, *name);
    struct file_use *use = is_path ? find_module(scan, name) : NULL;
    if (!use) {
        if (is_path || scan->report->files->has_packages || strstr(name, "test"))
            inputs_may_run_any(scan);
        return module_named(name);
    }
    struct binding *loaded = names_find(&reader->members, use->file->path);
    struct position outer;
    if (loaded)
        return operand_in(loaded);
    if (scan->flow.is_stopped || !inputs_enter_file(scan, use, &outer))
        return module_named(name);
    loaded = names_declare(&reader->members, use->file->path);
    bind_operand(loaded, read_module(reader, use->file));
    inputs_leave_file(scan, &outer);
    return operand_in(loaded);
}
