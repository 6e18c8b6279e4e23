#include "api/compat/judge0/submission.h"

#include <ctype.h>
#include <sys/param.h>

#include "api/compat/judge0/settings.h"
#include "api/compat/judge0/zip.h"
#include "api/http/server/body.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "languages/sources.h"

enum { MAX_LINE_CHARACTERS = 512 };
/* An unpacked file is also in the stored request, perhaps in base64, and in the text of that. */
enum { COPIES_OF_FILE = 4 };

struct reading {
    const struct submission_form *form;
    const json_t *sent;
    struct job_request *asked;
    struct judge0_language language; /* It is zero if the id was refused. */
    json_t *faults;
};

static bool is_multi_file(const struct reading *reading)
{
    return reading->language.id == MULTI_FILE_ID;
}

/* Faults */

/* The job's own checks name its fields, and these are the submission's that they came from. */
static const char *submission_field(const char *field)
{
    static const char *const names[][2] = {
        {"code", "source_code"},
        {"language", "language_id"},
        {"args", "command_line_arguments"},
        {"compile_args", "compiler_options"},
        {"files", "additional_files"},
        {"network", "enable_network"},
        {"callback", "callback_url"},
    };
    struct bytes first = {field, strcspn(field, ".[")};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_equal(first, bytes_of(names[i][0])))
            return names[i][1];
    return field;
}

/* Records the refusal of a field, so that the other fields are still checked. Any other failure is
 * passed on. */
static int note(struct reading *reading, int result, const struct error *err)
{
    if (result >= 0 || !*err->field)
        return result;
    auto_free char *prefix = xformat("%s: ", err->field);
    struct bytes message = bytes_of(err->message);
    message = bytes_after(message, bytes_start_with(message, prefix) ? strlen(prefix) : 0);
    auto_buffer struct buffer reworded = {0};
    advice_reword(&reworded, message.data, &judge0_advice);
    (void)json_object_set_new(reading->faults, submission_field(err->field),
                              json_pack("[o]", json_of_bytes(buffer_bytes(&reworded))));
    return 0;
}

/* Fields */

static int read_language(struct reading *reading, struct error *err)
{
    const json_t *sent = json_member(reading->sent, "language_id");
    double id = 0;
    if (!sent)
        return refuse_field(err, "language_id", "can't be blank");
    if (!setting_parse(sent, &id) || json_is_boolean(sent))
        return refuse_field(err, "language_id", "is not a number");
    if (id < 0 || id > INT32_MAX || id != (int)id ||
        !judge0_language_find(reading->form->flavor, (int)id, &reading->language))
        return refuse_field(err, "language_id", "language with id %.15g doesn't exist", id);
    reading->asked->program.language = reading->language.language;
    return json_object_set_new(reading->asked->metadata, "language_id", json_integer((int)id));
}

static int read_text(struct reading *reading, const char *name, struct bytes *value,
                     struct error *err)
{
    struct strings *storage = &reading->asked->storage;
    if (reading->form->is_base64)
        return field_base64((struct fields){reading->sent}, name, storage, value, err);
    const json_t *sent = json_member(reading->sent, name);
    if (!json_is_number(sent))
        return field_bytes((struct fields){reading->sent}, name, value, err);
    /* Judge0 takes 42 for "42". */
    struct buffer digits = {0};
    json_add_to(&digits, sent, JSON_EXACT);
    *value = keep_bytes(storage, &digits);
    return 0;
}

static int read_source(struct reading *reading, struct error *err)
{
    struct bytes *code = &reading->asked->program.code;
    int r = read_text(reading, "source_code", code, err);
    if (r < 0 || is_multi_file(reading) == !bytes_trim(*code).size)
        return r;
    return refuse_field(err, "source_code", "%s be blank",
                        is_multi_file(reading) ? "must" : "can't");
}

static int read_input(struct reading *reading, struct error *err)
{
    return read_text(reading, "stdin", &reading->asked->program.input, err);
}

static int read_expected_output(struct reading *reading, struct error *err)
{
    struct expectation *expectation = &reading->asked->program.expectation;
    expectation->mode = COMPARE_JUDGE0;
    return read_text(reading, "expected_output", &expectation->output, err);
}

bool split_arguments(const char *line, struct strings *words)
{
    auto_buffer struct buffer word = {0};
    bool is_in_word = false, is_escaped = false;
    char quote = 0;
    for (; *line; line++) {
        if (strchr("$&;<>|`", *line))
            continue;
        if (!is_escaped && !quote && isspace((unsigned char)*line)) {
            if (is_in_word)
                strings_add_owned(words, buffer_take(&word));
            is_in_word = false;
            continue;
        }
        is_in_word = true;
        if (is_escaped) {
            /* Within double quotes, a backslash escapes only these two. */
            buffer_add_text(&word, quote && !strchr("\"\\", *line) ? "\\" : "");
            buffer_add(&word, line, 1);
            is_escaped = false;
        } else if (*line == '\\' && quote != '\'') {
            is_escaped = true;
        } else if (*line == quote) {
            quote = 0;
        } else if (!quote && strchr("'\"", *line)) {
            quote = *line;
        } else {
            buffer_add(&word, line, 1);
        }
    }
    buffer_add_text(&word, is_escaped ? "\\" : "");
    if (is_in_word)
        strings_add_owned(words, buffer_take(&word));
    return !quote;
}

static size_t count_characters(const char *text)
{
    size_t count = 0;
    for (; *text; text++)
        count += ((unsigned char)*text & 0xC0) != 0x80;
    return count;
}

static int read_words(struct reading *reading, const char *name, struct strings *words,
                      struct error *err)
{
    const char *line = "";
    int r = field_text((struct fields){reading->sent}, name, &line, err);
    if (r < 0 || !*line)
        return r;
    if (count_characters(line) > MAX_LINE_CHARACTERS)
        return refuse_field(err, name, "is too long (maximum is %d characters)",
                            MAX_LINE_CHARACTERS);
    if (!split_arguments(line, words))
        return refuse_field(err, name, "has a quote that is not closed");
    return json_object_set_new(reading->asked->metadata, name, json_string(line));
}

static int read_arguments(struct reading *reading, struct error *err)
{
    return read_words(reading, "command_line_arguments", &reading->asked->program.args, err);
}

static int read_compiler_options(struct reading *reading, struct error *err)
{
    const struct language *language = reading->language.language;
    struct strings *options = &reading->asked->program.compile_args;
    if (language)
        language_add_protocol_args(language, JUDGE0_PROTOCOL, options);
    int r = read_words(reading, "compiler_options", options, err);
    if (r >= 0 && options->count && language && !language_has_compiler(language))
        return refuse_field(err, "compiler_options",
                            "setting compiler options is only allowed for compiled languages");
    return r;
}

static int read_callback(struct reading *reading, struct error *err)
{
    const char *url = "";
    int r = field_text((struct fields){reading->sent}, "callback_url", &url, err);
    reading->asked->callback.url = *url ? url : NULL;
    reading->asked->async = reading->form->async || *url;
    return r;
}

static int read_settings(struct reading *reading, struct error *err)
{
    struct job_request *asked = reading->asked;
    int r = 0;
    for (const struct setting *setting = settings; setting->name && r >= 0; setting++)
        r = note(reading,
                 setting_read(setting, reading->sent, asked->metadata, &asked->program.limits, err),
                 err);
    json_auto_t *stack_kb = setting_show(setting_find("stack_limit"), asked->metadata);
    asked->program.stack_mb = howmany(json_integer_value(stack_kb), 1024);
    asked->program.stderr_to_stdout =
        json_is_true(json_member(asked->metadata, "redirect_stderr_to_stdout"));
    bool wants_network = json_is_true(json_member(asked->metadata, "enable_network"));
    asked->program.network.ask = wants_network ? NETWORK_ALL : NETWORK_OFF;
    if (r >= 0 && wants_network && !config.allow_hosts.count)
        return refuse_field(err, "enable_network",
                            "enabling network is not allowed; the operator can allow hosts with "
                            "--allow-host");
    return r;
}

/* Files */

static int reserve(void *reading, int64_t bytes, struct error *err)
{
    return body_hold(((struct reading *)reading)->form->request, COPIES_OF_FILE * bytes, err);
}

static void add_file(void *context, const char *path, struct buffer *content, bool is_executable)
{
    struct reading *reading = context;
    struct job_request *asked = reading->asked;
    const char *source_file = reading->language.source_file;
    /* The zip never replaces the source. */
    if (!source_file || strcmp(path, source_file) != 0)
        job_request_add_file(asked, path, keep_bytes(&asked->storage, content))->is_executable =
            is_executable;
}

static struct input_file *find_file(const struct program *program, const char *path)
{
    for (size_t i = 0; i < program->file_count; i++)
        if (!strcmp(program->files[i].path, path))
            return &program->files[i];
    return NULL;
}

/* The script `run` becomes the job's code, under its own name. */
static int use_scripts(struct job_request *asked, struct error *err)
{
    struct program *program = &asked->program;
    program->main_file = find_file(program, "run") ? "run" : "run.sh";
    struct input_file *run = find_file(program, program->main_file);
    if (!run)
        return refuse_field(err, "additional_files",
                            "must have a Bash script \"run\" at the top of the zip");
    if (run->content.size > MAX_CODE_BYTES || !utf8_is_valid(run->content))
        return refuse_field(err, "additional_files", "\"%s\" must be UTF-8, and at most 1 MiB",
                            run->path);
    program->code = run->content;
    free((char *)run->path);
    *run = program->files[--program->file_count];

    const struct input_file *compile = find_file(program, "compile");
    compile = compile ? compile : find_file(program, "compile.sh");
    if (!compile)
        return 0;
    program->compile_script = COMPILE_SCRIPT;
    (void)job_request_add_file(asked, COMPILE_SCRIPT, compile->content);
    return 0;
}

static int read_files(struct reading *reading, struct error *err)
{
    struct job_request *asked = reading->asked;
    struct bytes archive = {0};
    auto_strings struct strings storage = {0};
    int r =
        field_base64((struct fields){reading->sent}, "additional_files", &storage, &archive, err);
    if (r >= 0 && !archive.size && is_multi_file(reading))
        return refuse_field(err, "additional_files", "can't be blank");
    if (r < 0 || !archive.size || !reading->language.language)
        return r;
    const struct zip_reader reader = {reading, asked->default_limits.of[LIMIT_DISK_MB] * MIB,
                                      reserve, add_file};
    r = zip_unpack(archive, &reader, err);
    if (r < 0)
        return r;
    if (is_multi_file(reading))
        return use_scripts(asked, err);
    /* Judge0 calls its source script.py, so a zip may well have a main.py of its own. */
    auto_free char *usual = sources_main_file(&asked->program);
    if (find_file(&asked->program, usual))
        asked->program.main_file = reading->language.source_file;
    return 0;
}

int submission_read(const struct submission_form *form, const json_t *sent,
                    struct job_request **ret, json_t **ret_faults, struct error *err)
{
    static int (*const readers[])(struct reading *, struct error *) = {
        read_language,         read_source,   read_input,    read_expected_output, read_arguments,
        read_compiler_options, read_callback, read_settings, read_files,
    };
    auto_request struct job_request *asked =
        job_request_new(form->use, &form->request->caller, &config.default_limits);
    asked->metadata = protocol_metadata(JUDGE0_PROTOCOL);
    asked->inline_bytes = 0;
    asked->program.line_buffered = false;
    asked->program.raw_output = asked->program.compile_output = true;

    json_auto_t *faults = json_object();
    struct reading reading = {form, sent, asked, .faults = faults};
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(readers) && r >= 0; i++)
        r = note(&reading, readers[i](&reading, err), err);
    if (r >= 0 && !json_object_size(faults))
        r = note(&reading, job_request_finish(asked, err), err);
    if (r < 0)
        return r;
    if (json_object_size(faults))
        *ret_faults = TAKE(faults);
    else
        *ret = TAKE(asked);
    return 0;
}
