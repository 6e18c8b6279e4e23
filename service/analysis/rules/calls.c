#include "analysis/rules/calls.h"

#include "analysis/rules/acts.h"

void call_add_argument(struct call *call, struct argument argument)
{
    if (call->count < MAX_ARGUMENTS)
        call->arguments[call->count++] = argument;
    else
        call->arguments[MAX_ARGUMENTS - 1].value.marks |= argument.value.marks;
}

struct value call_judge(struct scan *scan, const struct call *call)
{
    const char *subject = call->count ? call->arguments[0].value.text : HOLE;
    if (is_one_of(call->name, "shutil.rmtree"))
        act_on_path(scan, ACT_DELETE_TREE, subject);
    else if (is_one_of(call->name, "os.system subprocess.run"))
        scan_note(scan, ACT_RUN_COMMAND, subject, 0);
    else if (is_one_of(call->name, "requests.get requests.post"))
        return act_connect(scan, subject);
    return unknown_value(0);
}

void calls_list_python_names(struct buffer *out)
{
    buffer_add_text(out, "shutil.rmtree\nos.system\nsubprocess.run\nrequests.get\nrequests.post\n");
}
