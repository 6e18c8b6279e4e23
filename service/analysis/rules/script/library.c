/* Library functions whose result can be worked out from what is known of their arguments. */
#include "analysis/rules/acts.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/places.h"
#include "analysis/rules/script/reader.h"
#include "base/cleanup.h"

struct application {
    struct scan *scan;
    const struct call *call;
    struct words arguments;
    struct binding *const *variables;
    bool reads_input; /* An argument is the standard input. */
    unsigned mark;    /* See flow.h. */
    size_t position;  /* This comes from the function's row in the table. */
};

struct value program_arguments(struct scan *scan, const char *first)
{
    struct value given = inputs_arguments(scan);
    return is_unknown(given.text)
               ? given
               : (struct value){scan_concat(scan, first, given.text), given.taints, TYPE_OBJECT};
}

struct value take_input(struct scan *scan, enum portion portion)
{
    return inputs_is_stream(scan->input) ? inputs_take(scan, portion) : unknown_value(0);
}

static struct value argument(const struct application *application, size_t position)
{
    struct words arguments = application->arguments;
    return position < arguments.count ? arguments.items[position] : unknown_value(0);
}

static struct value finish(const struct application *application, const struct buffer *text)
{
    return (struct value){scan_text(application->scan, buffer_bytes(text)),
                          call_taints(application->call)};
}

static struct value decode(const struct application *application, const char *encoding)
{
    struct value source = argument(application, 0);
    auto_buffer struct buffer text = {0};
    if (!is_one_of(encoding, "base64 base64url hex"))
        return source;
    bool decoded =
        *encoding == 'h' ? add_from_hex(&text, source.text) : add_from_base64(&text, source.text);
    struct value result = decoded ? finish(application, &text) : unknown_value(source.taints);
    result.taints |= TAINT_DECODED;
    return result;
}

static struct value from_base64(const struct application *application)
{
    return decode(application, "base64");
}

static struct value from_codes(const struct application *application)
{
    auto_buffer struct buffer text = {0};
    const char *codes = words_join(application->scan, application->arguments, ITEM).text;
    for (const char *at = codes + strspn(codes, ITEM); *at; at += strspn(at, ITEM)) {
        add_code_point(&text, strtoul(at, NULL, 0));
        at = strchrnul(at, *ITEM);
    }
    return finish(application, &text);
}

static struct value from_buffer(const struct application *application)
{
    if (is_list(argument(application, 0).text))
        return from_codes(application);
    return decode(application, argument(application, 1).text);
}

static struct value from_percent_codes(const struct application *application)
{
    auto_buffer struct buffer text = {0};
    for (const char *at = argument(application, 0).text; *at; at++) {
        if (*at == '%' && at[1] && at[2] && add_from_hex(&text, (char[]){at[1], at[2], '\0'}))
            at += 2;
        else
            buffer_add(&text, at, 1);
    }
    return finish(application, &text);
}

static struct value same_text(const struct application *application)
{
    struct value receiver = application->call->receiver;
    bool encodes = is_one_of(argument(application, 0).text, "base64 hex");
    return encodes || is_list(receiver.text) ? unknown_value(receiver.taints) : receiver;
}

static struct value trim(const struct application *application)
{
    struct value whole = same_text(application);
    struct bytes text = bytes_of(whole.text + strspn(whole.text, " \t\r\n"));
    while (text.size && strchr(" \t\r\n", text.data[text.size - 1]))
        text.size--;
    return (struct value){scan_text(application->scan, text), whole.taints};
}

/* Handles slice(START) of a list. */
static struct value slice(const struct application *application)
{
    struct value list = application->call->receiver, start = argument(application, 0);
    if (!is_list(list.text) || application->arguments.count != 1 || start.type != TYPE_NUMBER ||
        *start.text == '-')
        return unknown_value(call_taints(application->call));
    for (size_t count = strtoul(start.text, NULL, 0); count && *list.text; count--)
        list.text = strchrnul(list.text + 1, *ITEM);
    return list;
}

static struct value first_argument(const struct application *application)
{
    return argument(application, 0);
}

static struct value answer(const struct application *application)
{
    return take_input(application->scan, PORTION_LINE);
}

/* Gives what a handler of the standard input gets first. */
static struct value first_input(const struct application *application)
{
    const char *event = argument(application, 0).text;
    if (!is_one_of(event, "line data"))
        return unknown_value(0);
    struct value input = take_input(application->scan, *event == 'l' ? PORTION_LINE : PORTION_REST);
    application->scan->flow.unsure_uses += inputs_has_more(application->scan);
    return input;
}

/* Replaces each `from` with `to`. An empty `from` matches before each character. */
static struct value substitute(const struct application *application, const char *text,
                               const char *from, const char *to)
{
    auto_buffer struct buffer out = {0};
    size_t size = strlen(from);
    while (*text && out.size <= MAX_TEXT_SIZE && scan_continues(application->scan)) {
        bool found = strncmp(text, from, size) == 0;
        buffer_add_text(&out, found ? to : "");
        if (found && size)
            text += size;
        else
            buffer_add(&out, text++, 1);
    }
    return finish(application, &out);
}

static struct value split(const struct application *application)
{
    struct value whole = application->call->receiver;
    const char *separator = argument(application, 0).text;
    if (has_hole(whole.text) || has_hole(separator))
        return unknown_value(whole.taints & ~TAINT_SETTINGS);
    struct value items = substitute(application, whole.text, separator, ITEM);
    return scan_join(application->scan, plain_value(*separator ? ITEM : ""), items);
}

static struct value join(const struct application *application)
{
    struct value list = application->call->receiver;
    if (!is_list(list.text))
        return unknown_value(call_taints(application->call));
    const char *separator = application->arguments.count ? argument(application, 0).text : ",";
    return substitute(application, list.text + 1, ITEM, separator);
}

static struct value replace(const struct application *application)
{
    const char *from = argument(application, 0).text, *text = application->call->receiver.text;
    if (has_hole(from) || !*from)
        return unknown_value(call_taints(application->call));
    application->scan->flow.unsure_uses++; /* It may replace only the first. */
    return substitute(application, text, from, argument(application, 1).text);
}

static struct value reverse(const struct application *application)
{
    struct value list = application->call->receiver;
    if (!is_list(list.text))
        return unknown_value(list.taints);
    auto_buffer struct buffer out = {0};
    for (size_t end = strlen(list.text); end;) {
        const char *item = memrchr(list.text, *ITEM, end);
        buffer_add(&out, item, end - (size_t)(item - list.text));
        end = (size_t)(item - list.text);
    }
    return finish(application, &out);
}

static struct value concatenate(const struct application *application)
{
    return scan_join(application->scan, application->call->receiver,
                     words_join(application->scan, application->arguments, ""));
}

static struct value join_path(const struct application *application)
{
    struct scan *scan = application->scan;
    struct words parts = application->arguments;
    bool resolves = strcmp(application->call->name, "path.resolve") == 0;
    for (size_t i = parts.count; resolves && scan->report->is_close && i-- > 0 &&
                                 parts.count == application->arguments.count;)
        if (*parts.items[i].text == '/' && i)
            parts = words_after(parts, i);
    struct value path = words_join(scan, parts, "/");
    bool is_plain = !strstr(path.text, "..") && !strstr(path.text, "//");
    if (scan->report->is_close && !has_hole(path.text) && (resolves || *path.text == '/'))
        path.text = resolve_path(scan, path.text);
    else
        scan->flow.unsure_uses += !is_plain;
    return path;
}

static struct value temporary_directory(const struct application *application)
{
    return plain_value(application->scan->report->is_close ? "/tmp" : HOLE);
}

static struct value current_directory(const struct application *application)
{
    struct scan *scan = application->scan;
    scan->flow.unsure_uses += strcmp(scan->directory, "/workspace") != 0;
    return plain_value(scan->report->is_close ? scan->directory : HOLE);
}

static struct value home_directory(const struct application *application)
{
    return act_read_variable(application->scan, "HOME");
}

/* A directory's entries are one item, "*", so that a loop over them reads like a glob. */
static struct value list_directory(const struct application *application)
{
    return (struct value){ITEM "*", call_taints(application->call)};
}

static struct value list_paths(const struct application *application)
{
    struct value list = scan_join(application->scan, plain_value(ITEM), argument(application, 0));
    return scan_join(application->scan, list, plain_value("/*"));
}

/* Handles JavaScript's Function(PARAMETER…, BODY). */
static struct value make_function(const struct application *application)
{
    struct value body = argument(application, application->arguments.count - 1);
    return act_evaluate(application->scan, SYNTAX_JAVASCRIPT, body);
}

static struct value store(const struct application *application, size_t position,
                          struct value value)
{
    struct binding *variable = application->variables[position];
    if (variable && flow_assign(application->scan, variable, application->mark))
        variable->value = value;
    /* The reader counts only assignments among the places that set a variable. */
    if (variable)
        variable->is_parameter = true;
    return value;
}

static struct value copy_string(const struct application *application)
{
    return store(application, 0, argument(application, 1));
}

static struct value append_string(const struct application *application)
{
    return store(
        application, 0,
        scan_append(application->scan, argument(application, 0), argument(application, 1)));
}

/* The row's position is that of the format. */
static struct value format_string(const struct application *application)
{
    struct words operands = words_after(application->arguments, application->position + 1);
    struct value format = argument(application, application->position);
    return store(application, 0, words_format(application->scan, format, operands));
}

/* The row's position is that of the buffer. */
static struct value fill_buffer(const struct application *application)
{
    struct scan *scan = application->scan;
    struct value content = unknown_value(call_taints(application->call));
    if (application->reads_input && is_one_of(application->call->name, "fgets getline")) {
        content = take_input(scan, PORTION_LINE);
    }
    (void)store(application, application->position, content);
    application->scan->loop_counts.exits_and_waits++;
    return unknown_value(0);
}

/* Handles scanf() of one word or line. */
static struct value scan_input(const struct application *application)
{
    const char *format = argument(application, 0).text;
    bool is_text = application->arguments.count == 2 &&
                   matches_one_of(format + strspn(format, " "), "%*s %*[^* %c");
    struct value text =
        take_input(application->scan, strchr(format, '[') ? PORTION_LINE : PORTION_WORD);
    application->scan->input_is_unsure |= !is_text;
    application->scan->loop_counts.exits_and_waits++;
    (void)store(application, 1, is_text ? text : unknown_value(0));
    return unknown_value(0);
}

static const struct folder {
    const char *names; /* patterns */
    struct value (*fold)(const struct application *application);
    size_t position;
} javascript_folders[] =
    {
        {"Buffer.from Buffer", from_buffer},
        {"atob", from_base64},
        {"String.fromCharCode String.fromCodePoint", from_codes},
        {"decodeURIComponent decodeURI unescape", from_percent_codes},
        {"path.join path.resolve path.normalize", join_path},
        {"os.tmpdir", temporary_directory},
        {"process.cwd", current_directory},
        {"Set String Object.freeze", first_argument},
        {"readline*.question", answer},
        {"readline*.on readline*.once process.stdin.on process.stdin.once", first_input},
        {"os.homedir", home_directory},
        {"fs.readdirSync fs.readdir", list_directory},
        {"Function", make_function},
        {"*.toString", same_text},
        {"*.trim *.trimEnd", trim},
        {"*.slice", slice},
        {"*.split", split},
        {"*.join", join},
        {"*.replace *.replaceAll", replace},
        {"*.reverse", reverse},
        {"*.concat", concatenate},
        {0},
},
  c_folders[] = {
      {"strcpy strncpy memcpy", copy_string},
      {"strcat strncat", append_string},
      {"*directory_iterator", list_paths},
      {"sprintf", format_string, 1},
      {"snprintf", format_string, 2},
      {"scanf", scan_input},
      {"fgets fread", fill_buffer, 0},
      {"read recv recvfrom getline", fill_buffer, 1},
      {0},
};

bool fold_call(struct reader *reader, const struct call *call, struct binding *const *variables,
               unsigned mark, struct operand *ret)
{
    if (call->count && is_one_of(call->name, "require import __import__")) {
        *ret = load_module(reader, call->arguments[0].value.text);
        return true;
    }
    if (reader->syntax == SYNTAX_PYTHON)
        return false;
    const struct folder *folder = is_c(reader->syntax) ? c_folders : javascript_folders;
    while (folder->names && !matches_one_of(call->name, folder->names))
        folder++;
    if (!folder->names)
        return false;
    struct value values[MAX_ARGUMENTS];
    for (size_t i = 0; i < call->count; i++)
        values[i] = call->arguments[i].value;
    struct application application = {
        reader->scan,        call, {values, call->count}, variables,
        reader->names_input, mark, folder->position,
    };
    *ret = operand_of(folder->fold(&application));
    return true;
}
