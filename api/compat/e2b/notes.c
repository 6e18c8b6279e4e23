#include "api/compat/e2b/notes.h"

#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/json.h"

enum { FIRST_SWEEP_SIZE = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* It maps each id to {"creation_key", "executions": {CONTEXT: COUNT}}. */
static json_t *notes;
static size_t sweep_size = FIRST_SWEEP_SIZE;

/* This runs only when the table has doubled, so that the cost for each sandbox is constant. */
static void sweep(void)
{
    const char *id;
    json_t *note;
    void *next;
    json_object_foreach_safe(notes, next, id, note)
    {
        if (!e2b_sandbox_is_live(id))
            (void)json_object_del(notes, id);
    }
    sweep_size = FIRST_SWEEP_SIZE + 2 * json_object_size(notes);
}

/* Makes the note if there is none, as for a sandbox that was paused by an earlier server. */
static json_t *note_of(const char *id)
{
    json_t *note = json_object_get(notes, id);
    if (note)
        return note;
    if (!notes)
        notes = json_object();
    if (json_object_size(notes) >= sweep_size)
        sweep();
    note = json_pack("{s:{}}", "executions");
    (void)json_object_set_new(notes, id, note);
    return note;
}

void notes_add_creation(const char *id, const char *creation_key)
{
    LOCK(&lock);
    (void)json_object_set_new(note_of(id), "creation_key", json_string(creation_key));
}

char *notes_find_creation(const char *creation_key)
{
    LOCK(&lock);
    const char *id;
    json_t *note;
    json_object_foreach(notes, id, note)
    {
        const char *key = json_text_member(note, "creation_key");
        if (key && !strcmp(key, creation_key) && e2b_sandbox_is_live(id))
            return xstrdup(id);
    }
    return NULL;
}

static json_t *executions_of(const char *id)
{
    return json_object_get(note_of(id), "executions");
}

json_int_t notes_count_execution(const char *id, const char *context_id)
{
    LOCK(&lock);
    json_int_t count = json_integer_value(json_object_get(executions_of(id), context_id)) + 1;
    (void)json_object_set_new(executions_of(id), context_id, json_integer(count));
    return count;
}

void notes_forget_executions(const char *id, const char *context_id)
{
    LOCK(&lock);
    (void)json_object_del(executions_of(id), context_id);
}
