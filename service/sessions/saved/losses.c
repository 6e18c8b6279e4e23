#include "sessions/saved/losses.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

static json_t *copy_list(const json_t *summary, const char *member)
{
    return summary ? json_copy(json_object_get(summary, member)) : json_array();
}

struct losses losses_read(const json_t *summary)
{
    return (struct losses){copy_list(summary, "lost_variables"),
                           copy_list(summary, "lost_processes"), copy_list(summary, "lost_files")};
}

void losses_write(const struct losses *losses, json_t *summary)
{
    (void)json_object_set(summary, "lost_variables", losses->variables);
    (void)json_object_set(summary, "lost_processes", losses->processes);
    (void)json_object_set(summary, "lost_files", losses->files);
}

void losses_free(struct losses *losses)
{
    json_decref(losses->variables);
    json_decref(losses->processes);
    json_decref(losses->files);
}

void losses_add_namespace(struct losses *losses, const json_t *names, const char *reason)
{
    if (!names)
        note_lost(losses->variables, "all variables", reason);
    for (size_t i = 0; i < json_array_size(names); i++)
        note_lost(losses->variables, json_string_value(json_array_get(names, i)), reason);
}

/* `known` is a set of names. */
static void note_once(struct losses *losses, json_t *known, const char *name, const char *reason)
{
    if (!json_object_get(known, name))
        note_lost(losses->variables, name, reason);
    (void)json_object_set_new(known, name, json_true());
}

void losses_add_changes(struct losses *losses, const char *since, const json_t *names,
                        const json_t *kept, const json_t *summary, const char *reason)
{
    json_auto_t *known = json_object();
    for (size_t i = 0; i < json_array_size(kept); i++)
        (void)json_object_set_new(known, json_string_value(json_array_get(kept, i)), json_true());
    for (size_t i = 0; i < json_array_size(losses->variables); i++)
        (void)json_object_set_new(
            known, json_text_member(json_array_get(losses->variables, i), "name"), json_true());

    auto_free char *changes = xformat("all changes to Python's variables since %s", since);
    note_once(losses, known, changes, reason);
    for (size_t i = 0; i < json_array_size(names); i++)
        note_once(losses, known, json_string_value(json_array_get(names, i)), reason);
    const json_t *earlier = json_object_get(summary, "lost_variables");
    for (size_t i = 0; i < json_array_size(earlier); i++)
        note_once(losses, known, json_text_member(json_array_get(earlier, i), "name"),
                  json_text_member(json_array_get(earlier, i), "reason"));
}

/* Whether the service started the process for its own ends. */
static bool is_services_own(struct session *session, struct context *const idle[MAX_CONTEXTS],
                            int pid)
{
    for (int i = 0; i < MAX_CONTEXTS; i++) {
        for (int kind = 0; idle[i] && kind < INTERPRETER_COUNT; kind++) {
            const struct process *interpreter = idle[i]->interpreters[kind].process;
            if (interpreter && process_id(interpreter) == pid)
                return true;
        }
    }
    LOCK(&session->lock);
    return pid == INIT_PID || (session->ready.process && process_id(session->ready.process) == pid);
}

/* A process is named by its program alone, since its arguments may hold a secret. */
void losses_add_processes(struct losses *losses, struct session *session,
                          struct context *const idle[MAX_CONTEXTS])
{
    if (!sandbox_is_alive(session->ready.sandbox)) {
        note_lost(losses->processes, "all processes", "they were killed");
        return;
    }
    int root = sandbox_root_fd(session->ready.sandbox);
    auto_process_table struct process_table table = process_table_read(root);
    auto_buffer struct buffer name = {0};
    for (const struct process_stat *one = table.items; one < table.items + table.count; one++) {
        bool is_running = !one->is_killed && one->resident_bytes;
        if (!is_running || is_services_own(session, idle, one->pid) ||
            !proc_read(root, &name, "%d/comm", one->pid))
            continue;
        name.data[strcspn(name.data, "\n")] = '\0';
        auto_free char *reason = xformat("it was running as process %d", one->pid);
        note_lost(losses->processes, name.data, reason);
    }
}

/* A warning is short, so reasons stop before names do, and a run of one reason gives it once. */
static void describe_list(const char *things, const json_t *list, size_t room, struct buffer *out)
{
    size_t count = json_array_size(list), start = out->size, shown = 0;
    if (!count)
        return;
    buffer_format(out, " %s left behind:", things);
    for (; shown < count && out->size - start < room; shown++) {
        const json_t *item = json_array_get(list, shown);
        buffer_format(out, "%s %.100s", shown ? "," : "", json_text_member(item, "name"));
        const json_t *reason = json_object_get(item, "reason");
        if (out->size - start < room / 2 &&
            !json_equal(reason, json_object_get(json_array_get(list, shown + 1), "reason")))
            buffer_format(out, " (%.200s)", json_string_value(reason));
    }
    if (shown < count)
        buffer_format(out, " and %zu more", count - shown);
    buffer_add_text(out, ".");
}

void losses_describe(const struct losses *losses, struct buffer *out)
{
    describe_list("Variables", losses->variables, 1000, out);
    describe_list("Processes", losses->processes, 300, out);
    describe_list("Files", losses->files, 200, out);
}
