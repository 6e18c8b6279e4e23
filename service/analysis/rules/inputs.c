#include "analysis/rules/inputs.h"

#include <sys/param.h>

#include "analysis/rules/places.h"
#include "base/alloc.h"
#include "base/secret_variables.h"

enum { MAX_OPEN_FILES = 8 };

/* The sandbox, a language or a shell may set these. */
static const char preset_variables[] =
    "PATH HOME USER LOGNAME SHELL TERM LANG LC_* TZ TMPDIR *PWD HOST* *UID *PID RANDOM SECONDS IFS "
    "LINENO SHLVL OSTYPE BASH* OPT* REPLY FUNCNAME PIPESTATUS PS* _ *PYTHON* *_THREADS GO* NODE* "
    "MPL* CORDON* *_PROXY *_proxy PIP_* NPM_* npm_* XDG_* *_HOME VIRTUAL_ENV *_CA_* SSL_* *MALLOC*";

/* The stream is told from other unknown values by its address. */
static const char stream_text[] = HOLE;

struct value inputs_stream(void)
{
    return plain_value(stream_text);
}

bool inputs_is_stream(struct value value)
{
    return value.text == stream_text;
}

static bool knows_inputs(const struct scan *scan)
{
    scan->report->reads_inputs = true;
    return scan->report->is_close;
}

bool inputs_are_whole(const struct scan *scan)
{
    return !scan->program->is_session_call && scan->program->input.size <= MAX_INPUT_SIZE;
}

struct bytes inputs_unread(const struct scan *scan)
{
    struct bytes input = scan->program->input;
    input.size = MIN(input.size, MAX_INPUT_SIZE);
    return input.size ? bytes_after(input, scan->input_taken) : bytes_of("");
}

bool inputs_has_more(const struct scan *scan)
{
    return scan->report->is_close && !scan->flow.is_stopped && inputs_unread(scan).size;
}

struct value inputs_take(struct scan *scan, enum portion portion)
{
    if (!knows_inputs(scan) || scan->flow.is_stopped)
        return unknown_value(0);
    struct bytes rest = inputs_unread(scan);
    if (!rest.size && !inputs_are_whole(scan))
        return unknown_value(0);
    scan->report->lacks_input = !scan->program->input.size;
    const char *ends = portion == PORTION_LINE ? "\n" : portion == PORTION_WORD ? " \t\r\n" : "";
    size_t start = 0;
    while (portion == PORTION_WORD && start < rest.size && strchr(ends, rest.data[start]))
        start++;
    size_t end = start;
    while (end < rest.size && !(rest.data[end] && strchr(ends, rest.data[end])))
        end++;
    scan->input_taken += MIN(end + 1, rest.size);

    /* After a read that may not have happened, it is not sure what comes next. */
    scan->input_is_unsure |= scan->input_region && scan->input_region->has_ended;
    scan->input_region = scan->flow.region;
    scan->flow.unsure_uses +=
        scan->input_is_unsure || (scan->flow.repeats_since && inputs_unread(scan).size);
    return plain_value(scan_text(scan, (struct bytes){rest.data + start, end - start}));
}

struct value inputs_drain(struct scan *scan, struct value value)
{
    if (!inputs_is_stream(value))
        return value;
    /* Empty input says nothing about what the command does with other input. */
    struct value rest = inputs_take(scan, PORTION_REST);
    return *rest.text ? rest : unknown_value(0);
}

struct value inputs_arguments(struct scan *scan)
{
    if (scan->arguments.text)
        return scan->arguments;
    if (!knows_inputs(scan))
        return unknown_value(0);
    if (!scan->request_arguments) {
        auto_words struct words words = {0};
        words_add(&words, plain_value(""));
        for (size_t i = 0; i < scan->program->args.count; i++)
            words_add(&words, plain_value(scan->program->args.items[i]));
        scan->request_arguments = words_join(scan, words, ITEM).text;
    }
    return plain_value(scan->request_arguments);
}

const char *inputs_variable(struct scan *scan, const char *name)
{
    const struct binding *exported = names_find(&scan->exported, name);
    if (exported) {
        scan->flow.unsure_uses++;
        return exported->value.text;
    }
    const char *value = knows_inputs(scan) ? variables_get(&scan->program->env, name) : NULL;
    scan->report->hides_subjects |= value && is_secret_variable(name);
    return value ? scan_text(scan, bytes_of(value)) : HOLE;
}

bool inputs_lack_variable(struct scan *scan, const char *name)
{
    return knows_inputs(scan) && !scan->arguments.text && !scan->program->is_session_call &&
           !has_hole(name) && !names_find(&scan->exported, name) &&
           !variables_get(&scan->program->env, name) &&
           !strings_contain(&scan->program->network.secrets, name) &&
           !matches_one_of(name, preset_variables);
}

void inputs_export(struct scan *scan, const char *name, struct value value)
{
    if (!scan->flow.is_stopped)
        names_obtain(&scan->exported, name)->value = value;
}

void input_files_begin(struct input_files *files, const struct program *program)
{
    *files = (struct input_files){xcalloc(program->file_count, sizeof *files->uses)};
    for (size_t i = 0; i < program->file_count; i++) {
        files->uses[i].file = &program->files[i];
        files->has_packages |= strstr(program->files[i].path, "node_modules/") != NULL;
        names_declare(&files->by_path, program->files[i].path)->body = &files->uses[i];
    }
}

void input_files_end(struct input_files *files)
{
    free(files->uses);
    names_free(&files->by_path);
}

struct file_use *inputs_find_file(const struct scan *scan, const char *resolved)
{
    if (!scan->report->files || !bytes_start_with(bytes_of(resolved), "/workspace/"))
        return NULL;
    const struct binding *found =
        names_find(&scan->report->files->by_path, resolved + strlen("/workspace/"));
    return found ? found->body : NULL;
}

void inputs_may_run(struct scan *scan, const char *path)
{
    if (!scan->report->files || scan->flow.is_stopped || !*path)
        return;
    const char *resolved = resolve_path(scan, path);
    struct file_use *use = inputs_find_file(scan, resolved);
    if (use)
        use->may_run = true;
    else if (strpbrk(resolved, "*?[" HOLE))
        inputs_may_run_any(scan);
}

void inputs_may_run_any(struct scan *scan)
{
    if (scan->report->files && !scan->flow.is_stopped)
        scan->report->files->any_may_run = true;
}

bool inputs_enter_file(struct scan *scan, struct file_use *use, struct position *ret)
{
    if (scan->open_files == MAX_OPEN_FILES || (use->is_followed && !scan_may_repeat(scan))) {
        use->may_run |= !scan->flow.is_stopped;
        return false;
    }
    *ret = (struct position){scan->file, scan->line, scan->nesting};
    use->is_followed = true;
    scan->open_files++;
    scan->file = use->file->path;
    scan->line = 1;
    scan->nesting = 0;
    return true;
}

void inputs_leave_file(struct scan *scan, const struct position *outer)
{
    scan->open_files--;
    scan->file = outer->file;
    scan->line = outer->line;
    scan->nesting = outer->nesting;
}
