/* Makes an image of a session. root.h describes what is in one. */
#include <semaphore.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/io.h"
#include "base/json.h"
#include "base/thread.h"
#include "sessions/lifecycle.h"
#include "sessions/memory.h"
#include "sessions/saved/losses.h"
#include "sessions/saved/root.h"
#include "sessions/saved/state.h"
#include "sessions/variables.h"

enum { MAX_BYTES_IN_SMALL_CHUNKS = 8 * MIB };
enum { MIN_SAVE_MS = 5000 };
/* Each of these has a few chunks in the service's memory. The others wait. */
enum { MAX_FILE_SAVES = 8 };

static sem_t file_saves;

__attribute__((constructor)) static void allow_file_saves(void)
{
    (void)sem_init(&file_saves, 0, MAX_FILE_SAVES);
}

int64_t state_quota(const struct save_options *options)
{
    return config.max_snapshots_mb * MIB * (options->is_forced ? 2 : 1);
}

struct saving {
    struct session *session;
    const struct save_options *options;
    struct time_allowed time;
    struct image_writer *writer;
    json_t *root;
    struct losses losses;
    int64_t size_bytes;
    bool may_reuse_chunks;
    struct saved_variables *held_back; /* For a draft, the first context's go here. */
};

static void saving_free(struct saving *saving)
{
    image_writer_free(&saving->writer);
    json_decref(TAKE(saving->root));
    losses_free(&saving->losses);
    saving->losses = (struct losses){0};
}

static int add_chunk(struct saving *saving, struct bytes content, struct buffer *digests,
                     struct error *err)
{
    struct digest digest;
    int r = image_add_chunk(saving->writer, content, &digest, err);
    if (r >= 0)
        buffer_add(digests, &digest, sizeof digest);
    return r;
}

static int save_bytes(struct saving *saving, const struct buffer *content, json_t *object,
                      const char *member, struct error *err)
{
    auto_buffer struct buffer digests = {0};
    int r = 0;
    for (size_t at = 0; r >= 0 && at < content->size; at += CHUNK_BYTES)
        r = add_chunk(saving,
                      (struct bytes){content->data + at, MIN(content->size - at, CHUNK_BYTES)},
                      &digests, err);
    (void)json_object_set_new(object, member, json_of_base64(buffer_bytes(&digests)));
    return r;
}

static int save_python(struct saving *saving, const struct saved_variables *saved, json_t *object,
                       struct error *err)
{
    int64_t size = saved->counted_bytes;
    auto_buffer struct buffer digests = {0};
    int64_t step = size <= MAX_BYTES_IN_SMALL_CHUNKS ? SMALL_CHUNK_BYTES : CHUNK_BYTES;
    auto_free char *piece = xrealloc(NULL, (size_t)step, 1);
    int r = 0;
    for (int64_t at = 0; r >= 0 && at < size; at += step) {
        size_t wanted = (size_t)MIN(size - at, step);
        r = TEMP_FAILURE_RETRY(pread(saved->python, piece, wanted, at)) == (ssize_t)wanted
                ? add_chunk(saving, (struct bytes){piece, wanted}, &digests, err)
                : fail(err, EIO, "cannot read the saved variables");
    }
    (void)json_object_set_new(object, "python", json_of_base64(buffer_bytes(&digests)));
    return r;
}

static int reuse_blob(struct saving *saving, const json_t *from, json_t *object, const char *member,
                      struct error *err)
{
    auto_buffer struct buffer digests = {0};
    (void)base64_parse(&digests, json_bytes(json_object_get(from, member)));
    int r = 0;
    for (size_t at = 0; r >= 0 && at < digests.size; at += sizeof(struct digest))
        r = image_reuse_chunk(saving->writer, (const struct digest *)(digests.data + at), err);
    (void)json_object_set(object, member, json_object_get(from, member));
    return r;
}

/* Gives the root of the session's checkpoint, or leaves it NULL if it has none that can be read. It
 * fails only if that may be different at the next try. */
static int read_earlier_root(const struct saving *saving, json_t **root, int64_t *ret_saved_at,
                             struct error *err)
{
    if (!saving->may_reuse_chunks)
        return 0;
    auto_image struct image image = {0};
    json_auto_t *definition = NULL;
    int r = store_checkpoint_open(saving->session->id, &image, &definition, ret_saved_at, err);
    if (r >= 0)
        r = root_read(&image, root, err);
    return r < 0 && err->kind == ERROR_UNAVAILABLE ? r : 0;
}

static const json_t *find_context(const json_t *root, const json_t *id)
{
    const json_t *list = json_object_get(root, "contexts");
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_object_get(json_array_get(list, i), "id"), id))
            return json_array_get(list, i);
    return NULL;
}

/* A context's variables cannot be saved, and this image is about to replace the checkpoint. What
 * that has of them was acknowledged, so it is kept. `names` are today's variables, or NULL. */
static int keep_earlier_variables(struct saving *saving, json_t *object, const json_t *names,
                                  const char *reason, struct error *err)
{
    int64_t saved_at = 0;
    json_auto_t *root = NULL;
    int r = read_earlier_root(saving, &root, &saved_at, err);
    const json_t *earlier = find_context(root, json_object_get(object, "id"));
    if (earlier && !json_object_get(object, "shell"))
        r = reuse_blob(saving, earlier, object, "shell", err);
    if (r < 0 || !json_object_get(earlier, "python")) {
        losses_add_namespace(&saving->losses, names, reason);
        return r;
    }
    (void)json_object_set_new(object, "python_at", json_of_time(saved_at));
    static const char *const members[] = {"python_at", "python_bytes", "names"};
    for (size_t i = 0; i < COUNT_OF(members); i++)
        (void)json_object_set(object, members[i], json_object_get(earlier, members[i]));
    saving->size_bytes += json_integer_value(json_object_get(object, "python_bytes"));
    losses_add_changes(&saving->losses, json_text_member(object, "python_at"), names,
                       json_object_get(object, "names"), json_object_get(root, "summary"), reason);
    return reuse_blob(saving, earlier, object, "python", err);
}

static int save_variables(struct saving *saving, struct context *context, json_t *object,
                          struct error *err)
{
    auto_saved_variables struct saved_variables own = SAVED_VARIABLES_INIT;
    bool is_held_back = saving->held_back && context == saving->session->contexts;
    struct saved_variables *saved = is_held_back ? saving->held_back : &own;
    bool is_alive = sandbox_is_alive(saving->session->ready.sandbox);
    struct error failure;
    int outcome = variables_save(context, is_alive ? saving->time : (struct time_allowed){0}, saved,
                                 saving->losses.variables, &failure);
    if (outcome < 0 && !saving->options->is_forced) {
        *err = failure;
        return outcome;
    }
    saving->size_bytes += (int64_t)saved->shell.size + saved->counted_bytes;
    int r = save_bytes(saving, &saved->shell, object, "shell", err);
    if (r < 0)
        return r;
    if (outcome < 0)
        return keep_earlier_variables(
            saving, object, saved->names,
            is_alive ? failure.message : "the interpreter had to be killed", err);
    (void)json_object_set(object, "names", saved->names);
    (void)json_object_set_new(object, "python_bytes", json_integer(saved->counted_bytes));
    return saved->python < 0 || is_held_back ? 0 : save_python(saving, saved, object, err);
}

/* A context with a call is not touched. One without is counted as having one, which keeps the
 * reaper away from its interpreters, and is put in `idle`. */
static json_t *list_contexts(struct session *session, struct context *idle[MAX_CONTEXTS])
{
    json_t *list = json_array();
    LOCK(&session->lock);
    for (struct context *context = session->contexts; context; context = context->next) {
        if (context->is_removed)
            continue;
        if (!context->jobs) {
            context->jobs++;
            idle[json_array_size(list)] = context;
        }
        const char *language =
            context->missing_language ? context->missing_language : context->language->name;
        (void)json_array_append_new(list, json_pack("{s:s, s:s, s:o, s:I}", "id", context->id,
                                                    "language", language, "directory",
                                                    json_of_text(context->directory), "call_count",
                                                    (json_int_t)context->call_count));
    }
    return list;
}

static int save_contexts(struct saving *saving, json_t *root, struct error *err)
{
    struct context *idle[MAX_CONTEXTS] = {0};
    json_t *list = list_contexts(saving->session, idle);
    (void)json_object_set_new(root, "contexts", list);
    losses_add_processes(&saving->losses, saving->session, idle);
    int64_t deadline = saving->options->deadline;
    int64_t copy_bytes = memory_begin_copy(saving->session, deadline ? deadline : NEVER);
    saving->time = deadline
                       ? (struct time_allowed){deadline, MAX((deadline - now_us()) / 2, 1)}
                       : variables_time(saving->session, MIN_SAVE_MS, saving->options->is_forced);
    int r = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *object = json_array_get(list, i);
        if (r >= 0 && !saving->options->files_only)
            r = idle[i] ? save_variables(saving, idle[i], object, err)
                        : keep_earlier_variables(saving, object, NULL, "a call was running", err);
        if (!idle[i])
            continue;
        LOCK(&saving->session->lock);
        idle[i]->jobs--;
    }
    memory_end_copy(copy_bytes);
    return r;
}

static int save_files(struct saving *saving, json_t *root, struct error *err)
{
    struct session *session = saving->session;
    auto_file_tree struct file_tree tree = {0};
    (void)TEMP_FAILURE_RETRY(sem_wait(&file_saves));
    int r = file_tree_save(&session->disk, saving->writer, &session->file_cache, &tree,
                           saving->losses.files, err);
    if (r >= 0)
        r = save_bytes(saving, &tree.entries, root, "entries", err);
    if (r >= 0)
        r = save_bytes(saving, &tree.extents, root, "extents", err);
    if (r >= 0)
        r = save_bytes(saving, &tree.text, root, "text", err);
    if (r >= 0)
        r = save_bytes(saving, &tree.xattrs, root, "xattrs", err);
    (void)sem_post(&file_saves);
    saving->size_bytes += tree.content_bytes;
    return r;
}

static json_t *untold_notice(struct session *session)
{
    LOCK(&session->lock);
    return json_of_bytes(buffer_bytes(&session->notice));
}

static int gather_once(struct saving *saving, struct image *image, struct error *err)
{
    saving->losses = losses_read(NULL);
    saving->size_bytes = 0;
    saving->root =
        json_pack("{s:i, s:o}", "format", ROOT_FORMAT, "notice", untold_notice(saving->session));
    int r = image_begin(saving->session->caller.owner, state_quota(saving->options),
                        saving->session->lease, image, &saving->writer, err);
    if (r >= 0)
        r = save_contexts(saving, saving->root, err);
    if (r >= 0)
        r = save_files(saving, saving->root, err);
    if (r < 0)
        return r;
    json_t *summary = json_pack("{s:I}", "size_bytes", (json_int_t)saving->size_bytes);
    losses_write(&saving->losses, summary);
    (void)json_object_set_new(saving->root, "summary", summary);
    return image_flush(saving->writer, err);
}

/* Does all that needs the session. The root, and any variables held back, are still to be stored.
 */
static int gather(struct saving *saving, struct image *image, struct error *err)
{
    /* Saving opens about as much as a call does. */
    budget_take(&descriptor_budget, DESCRIPTORS_OF_CALL);
    saving->may_reuse_chunks = true;
    int r = session_open_disk(saving->session, err);
    if (r >= 0)
        r = gather_once(saving, image, err);
    /* A chunk of an earlier image has been deleted or damaged since, so all must be read again. */
    if (r == -ESTALE) {
        saving_free(saving);
        image_release(image);
        file_cache_free(&saving->session->file_cache);
        if (saving->held_back)
            saved_variables_free(saving->held_back);
        saving->may_reuse_chunks = false;
        r = gather_once(saving, image, err);
    }
    budget_give(&descriptor_budget, DESCRIPTORS_OF_CALL);
    return session_unless_ended(saving->session, r, err);
}

static int store_root(struct saving *saving, struct error *err)
{
    auto_buffer struct buffer text = {0};
    json_add_to(&text, saving->root, 0);
    return image_finish(saving->writer, buffer_bytes(&text), err);
}

int state_save(struct session *session, const struct save_options *options, struct image *image,
               struct error *err)
{
    __attribute__((cleanup(saving_free))) struct saving saving = {session, options};
    int r = gather(&saving, image, err);
    return r < 0 ? r : store_root(&saving, err);
}

/* Drafts */

struct draft {
    struct saving saving;
    struct saved_variables variables;
    json_t *root; /* It is a copy, since the other one changes while this is read. */
    struct task_group storing;
    int result;
    struct error failure;
};

/* The sync is not needed yet, but it leaves little for the one that the caller waits for. */
static void store_draft(void *argument)
{
    struct draft *draft = argument;
    json_t *first = json_array_get(json_object_get(draft->saving.root, "contexts"), 0);
    int r = draft->variables.python < 0
                ? 0
                : save_python(&draft->saving, &draft->variables, first, &draft->failure);
    draft->result = r < 0 ? r : store_root(&draft->saving, &draft->failure);
    if (draft->result >= 0 && draft->variables.python >= 0)
        images_sync();
}

int state_save_draft(struct session *session, struct image *image, struct draft **ret,
                     struct error *err)
{
    static const struct save_options on_request;
    auto_draft struct draft *draft = NEW(struct draft);
    draft->variables = (struct saved_variables)SAVED_VARIABLES_INIT;
    draft->saving = (struct saving){session, &on_request, .held_back = &draft->variables};
    int r = gather(&draft->saving, image, err);
    if (r < 0)
        return r;
    /* Code that runs as one fork loads them could otherwise change them for the others. */
    if (draft->variables.python >= 0 && (r = seal_file(draft->variables.python, bytes_of(""))) < 0)
        return fail(err, -r, "cannot seal the saved variables: %m");
    draft->root = json_deep_copy(draft->saving.root);
    task_group_run(&draft->storing, "store-image", store_draft, draft);
    *ret = TAKE(draft);
    return 0;
}

json_t *draft_root(const struct draft *draft)
{
    return draft->root;
}

int draft_python(const struct draft *draft)
{
    return draft->variables.python;
}

int draft_await(struct draft *draft, struct error *err)
{
    task_group_wait(&draft->storing);
    if (draft->result < 0)
        *err = draft->failure;
    return draft->result;
}

void draft_free(struct draft **draft)
{
    if (!*draft)
        return;
    task_group_wait(&(*draft)->storing);
    saving_free(&(*draft)->saving);
    saved_variables_free(&(*draft)->variables);
    json_decref((*draft)->root);
    free(TAKE(*draft));
}
