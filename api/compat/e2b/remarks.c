#include "api/compat/e2b/remarks.h"

#include <ctype.h>

#include "base/text.h"

const struct advice e2b_advice = {
    .limits =
        {
            [LIMIT_TIMEOUT_MS] =
                "Cordon's operator sets the longest time with --max-limit timeout_ms=N.",
            [LIMIT_MEMORY_MB] = "Create the sandbox with a larger memory_mb to give it more.",
        },
    .topics =
        {
            [ADVICE_HOSTS] =
                ("A sandbox reaches the hosts that the operator allows, unless it was given "
                 "allow_internet_access or deny_out; then name the host in allow_out, with "
                 "update_network."),
            [ADVICE_NETWORK_OFF] =
                ("pip and npm are off, because the sandbox has no internet access; "
                 "update_network can give it back."),
            [ADVICE_INPUT] = "Fetch the data outside the sandbox, and upload it with files.write.",
            [ADVICE_OUTPUT] = "Use a relative path, or one under /home/user.",
            [ADVICE_PACKAGES] = "Cordon's operator can install packages in a template.",
            [ADVICE_SESSIONS] = "Pause or kill another sandbox.",
        },
    .environment = "create the sandbox with the template",
};

void e2b_add_remarks(struct buffer *out, const struct job_result *job)
{
    /* The other warnings are about fields that E2B's callers never see, or come with no harm done.
     */
    static const char *const told[] = {"session_reset", "state_lost", "results_omitted",
                                       "disk_full", NULL};
    report_add_denials(out, job, &e2b_advice);
    for (size_t i = 0; i < job->warnings.count; i++)
        if (name_index(told, job->warnings.items[i].code) >= 0)
            report_add_advice(out, job->warnings.items[i].message, &e2b_advice);
}

static bool looks_like_json(struct bytes text)
{
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return (bytes_start_with(text, "{") && bytes_end_with(text, "}")) ||
           (bytes_start_with(text, "[") && bytes_end_with(text, "]"));
}

bool e2b_may_add_to_stderr(const struct job_result *job)
{
    struct bytes errors = job->output[STREAM_STDERR];
    if (errors.size)
        return !looks_like_json(errors);
    return job->status != STATUS_SUCCEEDED && !looks_like_json(job->output[STREAM_STDOUT]);
}
