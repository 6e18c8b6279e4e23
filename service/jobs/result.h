/* The result of an ended job, as every protocol but the native API reads it. view.c makes it. */
#pragma once

#include "exec/channel.h"
#include "jobs/jobs.h"

/* A value that the program displayed, in each form that it has. Images and PDF are in base64. */
struct rich_result {
    struct result_form {
        const char *media_type;
        struct bytes content;
    } forms[RESULT_MAX_FORMS];
    size_t form_count;
};

struct result_file {
    const char *path; /* job_open_file() reads it. */
    int64_t size;
};

struct result_finding {
    const char *message;
    int line; /* It is 0 if the finding is not about one line. */
};

/* All of it is borrowed from the job, whose handle must outlast it. */
struct job_result {
    struct job *job;
    const struct language *language; /* It is NULL if a stored job's language has been removed. */
    const struct limits *limits;
    bool is_session_call;

    /* These are as in struct outcome. */
    enum status status;
    int exit_code, signal;
    struct bytes output[STREAM_COUNT];
    bool truncated[STREAM_COUNT];
    struct run_error error;
    struct denials denials;
    struct warnings warnings;
    struct usage usage;
    int64_t compile_us;
    struct bytes extras[EXTRA_COUNT];

    bool passed; /* It succeeded, with the expected output if it has one. */
    int64_t finished_at;

    /* This is the end of stderr, if a session's interpreter has sent a traceback. */
    struct bytes traceback;
    struct rich_result *results;
    struct result_file *files;
    struct result_finding *findings; /* They are the verdict's. */
    size_t result_count, file_count, finding_count;

    json_t *owner_of_results;
};

/* Fails with ERROR_CONFLICT if the job has not ended, and with ERROR_UNAVAILABLE if its end could
 * not be stored. The job's output stays in memory until the result is freed. */
int job_result(struct job *job, struct job_result *ret, struct error *err);
void job_result_free(struct job_result *result);
#define auto_result __attribute__((cleanup(job_result_free)))
