#include "api/compat/judge0/answer.h"

#include <signal.h>

#include "api/compat/job_report.h"
#include "api/compat/judge0/settings.h"
#include "api/compat/judge0/submission.h"
#include "api/compat/judge0/zip.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

/* A text is in the job, in the answer, and in the text of that, which may be base64. */
enum { COPIES_OF_TEXT = 4, KILLED_EXIT_CODE = 128 + SIGKILL };

/* Statuses */

enum verdict {
    IN_QUEUE = 1,
    PROCESSING,
    ACCEPTED,
    WRONG_ANSWER,
    TIME_LIMIT_EXCEEDED,
    COMPILATION_ERROR,
    ENDED_BY_SIGSEGV,
    ENDED_BY_SIGXFSZ,
    ENDED_BY_SIGFPE,
    ENDED_BY_SIGABRT,
    NON_ZERO_EXIT,
    ENDED_BY_OTHER_SIGNAL,
    INTERNAL_ERROR,
    EXEC_FORMAT_ERROR,
};

static json_t *describe_verdict(enum verdict verdict)
{
    static const char *const descriptions[] = {
        [IN_QUEUE] = "In Queue",
        [PROCESSING] = "Processing",
        [ACCEPTED] = "Accepted",
        [WRONG_ANSWER] = "Wrong Answer",
        [TIME_LIMIT_EXCEEDED] = "Time Limit Exceeded",
        [COMPILATION_ERROR] = "Compilation Error",
        [ENDED_BY_SIGSEGV] = "Runtime Error (SIGSEGV)",
        [ENDED_BY_SIGXFSZ] = "Runtime Error (SIGXFSZ)",
        [ENDED_BY_SIGFPE] = "Runtime Error (SIGFPE)",
        [ENDED_BY_SIGABRT] = "Runtime Error (SIGABRT)",
        [NON_ZERO_EXIT] = "Runtime Error (NZEC)",
        [ENDED_BY_OTHER_SIGNAL] = "Runtime Error (Other)",
        [INTERNAL_ERROR] = "Internal Error",
        [EXEC_FORMAT_ERROR] = "Exec Format Error",
    };
    return json_pack("{s:i, s:s}", "id", verdict, "description", descriptions[verdict]);
}

json_t *answer_list_statuses(void)
{
    json_t *list = json_array();
    for (int verdict = IN_QUEUE; verdict <= EXEC_FORMAT_ERROR; verdict++)
        (void)json_array_append_new(list, describe_verdict(verdict));
    return list;
}

/* A job's result in Judge0's terms. */
struct ending {
    enum verdict verdict;
    bool has_run;
    int exit_code, signal;
    struct buffer message;
    struct buffer errors; /* This is stderr, followed by what only the service knows. */
};

static void ending_free(struct ending *ending)
{
    buffer_free(&ending->message);
    buffer_free(&ending->errors);
}

static void end_by_signal(int signal, struct ending *ending)
{
    ending->verdict = signal == SIGSEGV   ? ENDED_BY_SIGSEGV
                      : signal == SIGXFSZ ? ENDED_BY_SIGXFSZ
                      : signal == SIGFPE  ? ENDED_BY_SIGFPE
                      : signal == SIGABRT ? ENDED_BY_SIGABRT
                                          : ENDED_BY_OTHER_SIGNAL;
    ending->signal = signal;
    ending->exit_code = 128 + signal;
    buffer_format(&ending->message, "Caught fatal signal %d", signal);
}

static void end_by_exit(int exit_code, struct ending *ending)
{
    ending->verdict = NON_ZERO_EXIT;
    ending->exit_code = exit_code;
    buffer_format(&ending->message, "Exited with error status %d", exit_code);
}

static struct bytes printed(const struct job_result *job, enum stream stream)
{
    return job->extras[stream].size ? job->extras[stream] : job->output[stream];
}

/* Callers match Judge0's messages word for word, so any explanation goes in stderr. */
static void explain(const struct job_result *job, struct ending *ending)
{
    struct bytes errors = printed(job, STREAM_STDERR);
    buffer_add(&ending->errors, errors.data, errors.size);
    if (job->status == STATUS_MEMORY_LIMIT)
        report_add_error(&ending->errors, job, &judge0_advice);
    if (report_is_truncated(job))
        report_add_line(&ending->errors,
                        bytes_of("The program printed more than max_file_size allows."));
    if (job->status != STATUS_SUCCEEDED)
        report_add_denials(&ending->errors, job, &judge0_advice);
}

static struct ending ending_of(const struct job_result *job)
{
    enum status status = job->status;
    if (status == STATUS_COMPILE_ERROR)
        return (struct ending){COMPILATION_ERROR};
    struct ending ending = {.has_run = job->usage.wall_us > 0, .exit_code = job->exit_code};
    explain(job, &ending);
    if (status != STATUS_SUCCEEDED && status != STATUS_FAILED && status != STATUS_TIMEOUT &&
        status != STATUS_MEMORY_LIMIT) {
        ending.verdict = INTERNAL_ERROR;
        buffer_add(&ending.message, job->error.message.data, job->error.message.size);
    } else if (report_is_truncated(job)) {
        /* Judge0 would have ended the program there, whatever it did later. */
        end_by_signal(SIGXFSZ, &ending);
    } else if (status == STATUS_TIMEOUT) {
        bool is_cpu = job->usage.cpu_us >= job->limits->of[LIMIT_CPU_MS] * 1000;
        ending.verdict = TIME_LIMIT_EXCEEDED;
        buffer_format(&ending.message, "Time limit exceeded%s", is_cpu ? "" : " (wall clock)");
    } else if (status == STATUS_MEMORY_LIMIT) {
        end_by_exit(KILLED_EXIT_CODE, &ending);
    } else if (job->signal) {
        end_by_signal(job->signal, &ending);
    } else if (status == STATUS_FAILED) {
        end_by_exit(job->exit_code, &ending);
    } else {
        ending.verdict = job->passed ? ACCEPTED : WRONG_ANSWER;
    }
    return ending;
}

/* Fields */

struct subject {
    struct job *job;
    bool is_base64;
    const struct job_result *result; /* It is zero until the job has ended. */
    struct ending ending;
    json_t *request; /* It is NULL unless a field needs it. */
    int fault;       /* If it is negative, `err` says why a field could not be shown. */
    struct error *err;
};

static json_t *show_text(struct subject *subject, struct bytes text)
{
    if (!text.size)
        return json_null();
    if (subject->is_base64)
        return json_of_base64(text);
    if (!utf8_is_valid(text))
        subject->fault = error_set(subject->err, ERROR_INVALID_REQUEST, EILSEQ, NULL,
                                   "some attributes for this submission cannot be converted to "
                                   "UTF-8, use base64_encoded=true query parameter");
    return json_of_bytes(text);
}

static json_t *show_time(int64_t wall)
{
    if (!wall)
        return json_null();
    char text[TIMESTAMP_SIZE];
    format_timestamp(wall, text);
    return json_sprintf("%.*sZ", (int)strlen("2026-01-02T03:04:05.678"), text);
}

static json_t *show_seconds(const struct subject *subject, int64_t us)
{
    return subject->ending.has_run ? json_sprintf("%.3f", (double)us / 1e6) : json_null();
}

static int64_t language_id_of(const struct subject *subject)
{
    return json_integer_value(json_member(job_metadata(subject->job), "language_id"));
}

static json_t *show_language(const struct subject *subject)
{
    struct judge0_language found = {.name = "Not installed"};
    (void)judge0_language_find(FLAVOR_EXTRA, language_id_of(subject), &found);
    return json_pack("{s:I, s:o}", "id", (json_int_t)language_id_of(subject), "name",
                     json_of_text(found.name));
}

static json_t *show_sent(struct subject *subject, const char *name)
{
    auto_strings struct strings storage = {0};
    auto_free char *encoding = xformat("%s_encoding", name);
    struct bytes text = {0};
    int r = field_encoded((struct fields){subject->request}, name, encoding, &storage, &text,
                          subject->err);
    subject->fault = r < 0 ? r : subject->fault;
    return text.data && !text.size ? json_string("") : show_text(subject, text);
}

/* The job keeps the files and not their archive, so this makes a new one. */
static json_t *show_files(struct subject *subject)
{
    const json_t *request = subject->request, *stored = json_member(request, "files");
    auto_free struct input_file *files = xcalloc(json_array_size(stored) + 1, sizeof *files);
    auto_strings struct strings storage = {0};
    size_t count = 0;
    if (language_id_of(subject) == MULTI_FILE_ID && json_member(request, "main_file"))
        files[count++] = (struct input_file){json_text_member(request, "main_file"),
                                             json_bytes(json_member(request, "code"))};
    int r = 0;
    for (size_t i = 0; i < json_array_size(stored) && r >= 0; i++) {
        const json_t *file = json_array_get(stored, i);
        if (json_equal(json_member(file, "path"), json_member(request, "compile_script")))
            continue;
        files[count].path = json_text_member(file, "path");
        files[count].is_executable = json_is_true(json_member(file, "executable"));
        r = field_encoded((struct fields){file}, "content", "encoding", &storage,
                          &files[count++].content, subject->err);
    }
    auto_buffer struct buffer archive = {0};
    if (r >= 0 && count)
        r = zip_pack(files, count, &archive, subject->err);
    subject->fault = r < 0 ? r : subject->fault;
    return archive.size ? json_of_base64(buffer_bytes(&archive)) : json_null();
}

static json_t *shared_or_null(json_t *value)
{
    return value ? json_incref(value) : json_null();
}

/* An answer has the default fields, which come first, unless it asks for others. Those from
 * FIELD_SOURCE_CODE on come from the job's request. The settings are fields too. */
enum field_id {
    FIELD_STDOUT,
    FIELD_TIME,
    FIELD_MEMORY,
    FIELD_STDERR,
    FIELD_TOKEN,
    FIELD_COMPILE_OUTPUT,
    FIELD_MESSAGE,
    FIELD_STATUS,
    FIELD_STATUS_ID,
    FIELD_LANGUAGE,
    FIELD_LANGUAGE_ID,
    FIELD_WALL_TIME,
    FIELD_EXIT_CODE,
    FIELD_EXIT_SIGNAL,
    FIELD_CREATED_AT,
    FIELD_FINISHED_AT,
    FIELD_COMPILER_OPTIONS,
    FIELD_ARGUMENTS,
    FIELD_SOURCE_CODE,
    FIELD_STDIN,
    FIELD_EXPECTED_OUTPUT,
    FIELD_ADDITIONAL_FILES,
    FIELD_CALLBACK_URL,
    FIELD_COUNT,
};

static const char *const field_names[FIELD_COUNT + 1] = {
    [FIELD_STDOUT] = "stdout",
    [FIELD_TIME] = "time",
    [FIELD_MEMORY] = "memory",
    [FIELD_STDERR] = "stderr",
    [FIELD_TOKEN] = "token",
    [FIELD_COMPILE_OUTPUT] = "compile_output",
    [FIELD_MESSAGE] = "message",
    [FIELD_STATUS] = "status",
    [FIELD_STATUS_ID] = "status_id",
    [FIELD_LANGUAGE] = "language",
    [FIELD_LANGUAGE_ID] = "language_id",
    [FIELD_WALL_TIME] = "wall_time",
    [FIELD_EXIT_CODE] = "exit_code",
    [FIELD_EXIT_SIGNAL] = "exit_signal",
    [FIELD_CREATED_AT] = "created_at",
    [FIELD_FINISHED_AT] = "finished_at",
    [FIELD_COMPILER_OPTIONS] = "compiler_options",
    [FIELD_ARGUMENTS] = "command_line_arguments",
    [FIELD_SOURCE_CODE] = "source_code",
    [FIELD_STDIN] = "stdin",
    [FIELD_EXPECTED_OUTPUT] = "expected_output",
    [FIELD_ADDITIONAL_FILES] = "additional_files",
    [FIELD_CALLBACK_URL] = "callback_url",
};

static json_t *show_field(struct subject *subject, const char *name)
{
    const struct job_result *result = subject->result;
    const struct ending *ending = &subject->ending;
    const json_t *metadata = job_metadata(subject->job);
    switch (name_index(field_names, name)) {
    case FIELD_STDOUT:
        return show_text(subject, printed(result, STREAM_STDOUT));
    case FIELD_TIME:
        return show_seconds(subject, result->usage.cpu_us);
    case FIELD_MEMORY:
        return ending->has_run ? json_integer(result->usage.peak_memory_bytes / 1024) : json_null();
    case FIELD_STDERR:
        return show_text(subject, buffer_bytes(&ending->errors));
    case FIELD_TOKEN:
        return json_string(job_uuid(subject->job).text);
    case FIELD_COMPILE_OUTPUT:
        return show_text(subject, ending->verdict == COMPILATION_ERROR
                                      ? result->output[STREAM_STDERR]
                                      : result->extras[EXTRA_COMPILER]);
    case FIELD_MESSAGE:
        return show_text(subject, buffer_bytes(&ending->message));
    case FIELD_STATUS:
        return describe_verdict(ending->verdict);
    case FIELD_STATUS_ID:
        return json_integer(ending->verdict);
    case FIELD_LANGUAGE:
        return show_language(subject);
    case FIELD_LANGUAGE_ID:
        return json_integer(language_id_of(subject));
    case FIELD_WALL_TIME:
        return show_seconds(subject, result->usage.wall_us - result->usage.cpu_wait_us);
    case FIELD_EXIT_CODE:
        return ending->has_run && ending->exit_code != NO_EXIT_CODE
                   ? json_integer(ending->exit_code)
                   : json_null();
    case FIELD_EXIT_SIGNAL:
        return ending->signal ? json_integer(ending->signal) : json_null();
    case FIELD_CREATED_AT:
        return show_time(job_created_at(subject->job));
    case FIELD_FINISHED_AT:
        return show_time(result->finished_at);
    case FIELD_COMPILER_OPTIONS:
    case FIELD_ARGUMENTS:
        return shared_or_null(json_member(metadata, name));
    case FIELD_SOURCE_CODE:
        return language_id_of(subject) == MULTI_FILE_ID ? json_null() : show_sent(subject, "code");
    case FIELD_STDIN:
    case FIELD_EXPECTED_OUTPUT:
        return show_sent(subject, name);
    case FIELD_ADDITIONAL_FILES:
        return show_files(subject);
    case FIELD_CALLBACK_URL:
        return shared_or_null(json_member(json_member(subject->request, "callback"), "url"));
    default:
        return setting_show(setting_find(name), metadata);
    }
}

/* Answers */

static void add_field(struct strings *fields, const char *name)
{
    if (!strings_contain(fields, name))
        strings_add(fields, name);
}

static void add_all_fields(struct strings *fields)
{
    for (int field = 0; field < FIELD_COUNT; field++)
        add_field(fields, field_names[field]);
    for (const struct setting *setting = settings; setting->name; setting++)
        add_field(fields, setting->name);
}

int answer_form_read(const char *fields, bool is_base64, struct answer_form *ret, struct error *err)
{
    ret->is_base64 = is_base64;
    auto_free char *list = xstrdup(fields ? fields : "");
    char *rest = NULL;
    for (char *name = strtok_r(list, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        if (!strcmp(name, "*"))
            add_all_fields(&ret->fields);
        else if (name_index(field_names, name) >= 0 || setting_find(name))
            add_field(&ret->fields, name);
        else
            return refuse(err, ERROR_INVALID_REQUEST, "invalid fields: [%s]", name);
    }
    bool has_chosen = ret->fields.count > 0;
    for (int field = 0; !has_chosen && field <= FIELD_STATUS; field++)
        add_field(&ret->fields, field_names[field]);
    return 0;
}

void answer_form_free(struct answer_form *form)
{
    strings_free(&form->fields);
}

static bool needs_request(const struct answer_form *form)
{
    for (size_t i = 0; i < form->fields.count; i++)
        if (name_index(field_names, form->fields.items[i]) >= FIELD_SOURCE_CODE)
            return true;
    return false;
}

int answer_size(struct job *job, const struct answer_form *form, int64_t *ret, struct error *err)
{
    int64_t request_size = 0;
    int r = needs_request(form) ? job_request_bytes(job, &request_size, err) : 0;
    if (r >= 0)
        *ret = COPIES_OF_TEXT * (request_size + job_inline_size(job));
    return r;
}

int answer_describe(struct job *job, const struct answer_form *form, json_t **ret,
                    struct error *err)
{
    enum status status = job_status(job);
    auto_result struct job_result result = {0};
    json_auto_t *request = NULL;
    int r = status > STATUS_RUNNING ? job_result(job, &result, err) : 0;
    if (r >= 0 && needs_request(form))
        r = job_read_request(job, &request, err);
    if (r < 0)
        return r;

    struct ending waiting = {status == STATUS_QUEUED ? IN_QUEUE : PROCESSING};
    struct subject subject = {
        job, form->is_base64, &result, result.job ? ending_of(&result) : waiting, request, 0, err};
    json_auto_t *answer = json_object();
    for (size_t i = 0; i < form->fields.count; i++)
        (void)json_object_set_new(answer, form->fields.items[i],
                                  show_field(&subject, form->fields.items[i]));
    ending_free(&subject.ending);
    if (subject.fault >= 0)
        *ret = TAKE(answer);
    return subject.fault;
}

/* Callbacks */

static int describe_for_callback(struct job *job, json_t **ret, struct error *err)
{
    auto_answer_form struct answer_form form = {0};
    int r = answer_form_read(NULL, true, &form, err);
    return r < 0 ? r : answer_describe(job, &form, ret, err);
}

__attribute__((constructor)) static void register_callback_format(void)
{
    static struct callback_format format = {JUDGE0_PROTOCOL, "PUT", CALLBACK_TRIES,
                                            CALLBACK_SECONDS * INT64_C(1000),
                                            describe_for_callback};
    callback_format_register(&format);
}
