/* An image's root is JSON. Each BLOB in it is the base64 of the digests of that blob's chunks.
 *
 *     {"format": 1, "entries": BLOB, "extents": BLOB, "text": BLOB,
 *      "contexts": [{"id", "language", "directory", "shell": BLOB, "python": BLOB, "names"}, …],
 *      "notice": what no job had been told yet,
 *      "summary": see state_summarize()}
 *
 * The first three blobs are a struct file_tree. A context has no "python" if none was saved. */
#include "sessions/saved/state.h"

#include <fcntl.h>
#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/io.h"
#include "base/json.h"
#include "sandbox/files.h"
#include "sessions/lifecycle.h"
#include "sessions/memory.h"
#include "sessions/saved/losses.h"
#include "sessions/variables.h"

enum { FORMAT = 1 };
enum { MAX_BYTES_IN_SMALL_CHUNKS = 8 * MIB };
/* Variables get as long as a call does, but a short timeout_ms must not cost a session its data.
 * Loading them also imports their modules again. */
enum { MIN_SAVE_MS = 5000, MIN_LOAD_MS = 10000 };
/* Each of these has a few chunks in the service's memory. The others wait. */
enum { MAX_FILE_SAVES = 8 };

static sem_t file_saves;

__attribute__((constructor)) static void allow_file_saves(void)
{
    (void)sem_init(&file_saves, 0, MAX_FILE_SAVES);
}

static int64_t own_deadline(const struct session *session, int64_t min_ms)
{
    return deadline_in_ms(MAX(session->limits.of[LIMIT_TIMEOUT_MS], min_ms));
}

int64_t state_quota(const struct save_options *options)
{
    return config.max_snapshots_mb * MIB * (options->is_forced ? 2 : 1);
}

/* Saving */

struct saving {
    struct session *session;
    const struct save_options *options;
    int64_t deadline;
    struct image_writer *writer;
    struct losses losses;
    int64_t size_bytes;
};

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

static int save_python(struct saving *saving, int file, int64_t size, json_t *object,
                       struct error *err)
{
    auto_buffer struct buffer digests = {0};
    int64_t step = size <= MAX_BYTES_IN_SMALL_CHUNKS ? SMALL_CHUNK_BYTES : CHUNK_BYTES;
    auto_free char *piece = xrealloc(NULL, (size_t)step, 1);
    int r = 0;
    for (int64_t at = 0; r >= 0 && at < size; at += step) {
        size_t wanted = (size_t)MIN(size - at, step);
        r = TEMP_FAILURE_RETRY(pread(file, piece, wanted, at)) == (ssize_t)wanted
                ? add_chunk(saving, (struct bytes){piece, wanted}, &digests, err)
                : fail(err, EIO, "cannot read the saved variables");
    }
    saving->size_bytes += size;
    (void)json_object_set_new(object, "python", json_of_base64(buffer_bytes(&digests)));
    return r;
}

/* The program wrote the file, and could have made it endless with a hole. */
static int measure_python(const struct session *session, int file, int64_t *ret, struct error *err)
{
    struct stat status;
    if (fstat(file, &status) < 0)
        return fail(err, errno, "cannot examine the saved variables: %m");
    if (status.st_size > session->limits.of[LIMIT_MEMORY_MB] * MIB)
        return refuse(err, ERROR_CONFLICT,
                      "The saved variables are larger than the session's limits.memory_mb.");
    *ret = status.st_size;
    return 0;
}

static int save_variables(struct saving *saving, struct context *context, json_t *object,
                          struct error *err)
{
    auto_saved_variables struct saved_variables saved = SAVED_VARIABLES_INIT;
    int64_t size = 0;
    bool is_alive = sandbox_is_alive(saving->session->ready.sandbox);
    int r = variables_save(context, is_alive ? saving->deadline : now_us(), &saved,
                           saving->losses.variables, err);
    if (r >= 0 && saved.python >= 0)
        r = measure_python(saving->session, saved.python, &size, err);
    if (r < 0 && !saving->options->is_forced)
        return r;
    if (r < 0)
        losses_add_namespace(&saving->losses, saved.names,
                             is_alive ? err->message : "the interpreter had to be killed");
    else if (saved.python >= 0 && (r = save_python(saving, saved.python, size, object, err)) < 0)
        return r;
    if (r >= 0 && saved.names)
        (void)json_object_set(object, "names", saved.names);
    saving->size_bytes += (int64_t)saved.shell.size;
    return save_bytes(saving, &saved.shell, object, "shell", err);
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
        (void)json_array_append_new(list, json_pack("{s:s, s:s, s:o}", "id", context->id,
                                                    "language", context->language->name,
                                                    "directory", json_of_text(context->directory)));
    }
    return list;
}

static int save_contexts(struct saving *saving, json_t *root, struct error *err)
{
    struct context *idle[MAX_CONTEXTS] = {0};
    json_t *list = list_contexts(saving->session, idle);
    (void)json_object_set_new(root, "contexts", list);
    losses_add_processes(&saving->losses, saving->session, idle);
    int64_t copy_bytes = memory_begin_copy(saving->session, saving->deadline);
    if (!saving->options->deadline)
        saving->deadline = own_deadline(saving->session, MIN_SAVE_MS);
    int r = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!idle[i]) {
            losses_add_namespace(&saving->losses, NULL, "a call was running");
            continue;
        }
        if (r >= 0 && !saving->options->files_only)
            r = save_variables(saving, idle[i], json_array_get(list, i), err);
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
    (void)sem_post(&file_saves);
    saving->size_bytes += tree.content_bytes;
    return r;
}

static json_t *untold_notice(struct session *session)
{
    LOCK(&session->lock);
    return json_of_bytes(buffer_bytes(&session->notice));
}

static int save_all(struct saving *saving, struct error *err)
{
    json_auto_t *root =
        json_pack("{s:i, s:o}", "format", FORMAT, "notice", untold_notice(saving->session));
    int r = save_contexts(saving, root, err);
    if (r >= 0)
        r = save_files(saving, root, err);
    if (r < 0)
        return r;
    json_t *summary = json_pack("{s:I}", "size_bytes", (json_int_t)saving->size_bytes);
    losses_write(&saving->losses, summary);
    (void)json_object_set_new(root, "summary", summary);
    auto_buffer struct buffer text = {0};
    json_add_to(&text, root, 0);
    return image_finish(saving->writer, buffer_bytes(&text), err);
}

static int save_once(struct session *session, const struct save_options *options,
                     struct image *image, struct error *err)
{
    struct saving saving = {
        .session = session,
        .options = options,
        .deadline = options->deadline ? options->deadline : NEVER,
        .losses = losses_read(NULL),
    };
    int r = image_begin(session->caller.owner, state_quota(options), image, &saving.writer, err);
    if (r >= 0)
        r = save_all(&saving, err);
    image_writer_free(&saving.writer);
    losses_free(&saving.losses);
    return r;
}

int state_save(struct session *session, const struct save_options *options, struct image *image,
               struct error *err)
{
    /* Saving opens about as much as a call does. */
    budget_take(&descriptor_budget, DESCRIPTORS_OF_CALL);
    int r = session_open_disk(session, err);
    if (r >= 0)
        r = save_once(session, options, image, err);
    /* The cache named a chunk that has been deleted since, so every file must be read again. */
    if (r == -ESTALE) {
        image_release(image);
        file_cache_free(&session->file_cache);
        r = save_once(session, options, image, err);
    }
    budget_give(&descriptor_budget, DESCRIPTORS_OF_CALL);
    return session_unless_ended(session, r, err);
}

/* Loading */

static int read_root(const struct image *image, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    int r = image_read_chunk(image, &image->root, &text, err);
    if (r < 0)
        return r;
    json_auto_t *root = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    if (json_integer_value(json_object_get(root, "format")) != FORMAT)
        return refuse(err, ERROR_CONFLICT, "This was saved by a later version of Cordon.");
    *ret = TAKE(root);
    return 0;
}

int state_summarize(const struct image *image, json_t **ret, struct error *err)
{
    json_auto_t *root = NULL;
    int r = read_root(image, &root, err);
    if (r >= 0)
        *ret = json_incref(json_object_get(root, "summary"));
    return r;
}

/* Appends a blob to `out`. If `file` is not -1, the blob only passes through there on its way. */
static int load_blob(const struct image *image, const json_t *object, const char *member,
                     struct buffer *out, int file, struct error *err)
{
    auto_buffer struct buffer digests = {0};
    (void)base64_parse(&digests, json_bytes(json_object_get(object, member)));
    for (size_t at = 0; at < digests.size; at += sizeof(struct digest)) {
        int r = image_read_chunk(image, (const struct digest *)(digests.data + at), out, err);
        if (r < 0)
            return r;
        if (file < 0)
            continue;
        r = write_all(file, buffer_bytes(out));
        if (r < 0)
            return fail(err, -r, "cannot hand over the saved variables: %m");
        buffer_resize(out, 0);
    }
    return 0;
}

static int load_files(struct session *session, const struct image *image, const json_t *root,
                      json_t *lost, struct error *err)
{
    auto_file_tree struct file_tree tree = {0};
    int r = load_blob(image, root, "entries", &tree.entries, -1, err);
    if (r >= 0)
        r = load_blob(image, root, "extents", &tree.extents, -1, err);
    if (r >= 0)
        r = load_blob(image, root, "text", &tree.text, -1, err);
    return r < 0 ? r
                 : file_tree_restore(session->ready.sandbox, image, &tree, &session->file_cache,
                                     lost, err);
}

static int read_variables(const struct image *image, const json_t *object,
                          struct saved_variables *saved, struct error *err)
{
    saved->names = json_incref(json_object_get(object, "names"));
    int r = load_blob(image, object, "shell", &saved->shell, -1, err);
    if (r < 0 || !json_object_get(object, "python"))
        return r;
    saved->python = sealable_file("variables");
    if (saved->python < 0)
        return fail(err, -saved->python, "cannot make a file for the saved variables: %m");
    auto_buffer struct buffer piece = {0};
    r = load_blob(image, object, "python", &piece, saved->python, err);
    /* Code that runs while they load could otherwise grow it at the service's cost. */
    if (r >= 0 && (r = seal_file(saved->python, bytes_of(""))) < 0)
        return fail(err, -r, "cannot seal the saved variables: %m");
    return r;
}

/* Adds it after the others. The first comes with the session's own descriptors. */
static int add_context(struct session *session, const json_t *object, struct context **ret,
                       struct error *err)
{
    struct context **last = &session->contexts;
    while (*last)
        last = &(*last)->next;
    int64_t descriptors = session->contexts ? DESCRIPTORS_OF_PROCESS : 0;
    int r = descriptors ? session_reserve_descriptors(descriptors, 0, err) : 0;
    if (r < 0)
        return r;
    const struct language *language = language_find(json_text_member(object, "language"));
    *ret = *last = context_new(session, language ? language : language_default(),
                               json_text_member(object, "directory"));
    (*last)->descriptors = descriptors;
    (void)snprintf((*last)->id, sizeof(*last)->id, "%s", json_text_member(object, "id"));
    return 0;
}

static int load_contexts(struct session *session, const struct image *image, const json_t *list,
                         const struct load_options *options, struct losses *losses,
                         struct error *err)
{
    int64_t deadline = own_deadline(session, MIN_LOAD_MS);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct context *context = NULL;
        auto_saved_variables struct saved_variables saved = SAVED_VARIABLES_INIT;
        int r = add_context(session, json_array_get(list, i), &context, err);
        if (r >= 0 && !options->files_only)
            r = read_variables(image, json_array_get(list, i), &saved, err);
        if (r < 0)
            return r;
        r = variables_load(context, &saved, deadline, losses->variables, err);
        /* A fault of the service may pass, and must not cost the variables for good. */
        if (r < 0 && (!options->spares_files || err->kind != ERROR_CONFLICT ||
                      !sandbox_is_alive(session->ready.sandbox)))
            return r;
        if (r < 0)
            losses_add_namespace(losses, saved.names, err->message);
    }
    return 0;
}

int state_load(struct session *session, const struct image *image,
               const struct load_options *options, struct error *err)
{
    json_auto_t *root = NULL;
    int r = read_root(image, &root, err);
    if (r < 0)
        return r;
    const json_t *summary = json_object_get(root, "summary");
    __attribute__((cleanup(losses_free))) struct losses losses = losses_read(summary);
    if (options->files_only) {
        (void)json_array_clear(losses.variables);
        (void)json_array_clear(losses.processes);
    }
    r = session_account_upload(session, json_integer_value(json_object_get(summary, "size_bytes")),
                               err);
    if (r >= 0)
        r = load_files(session, image, root, losses.files, err);
    if (r >= 0)
        r = load_contexts(session, image, json_object_get(root, "contexts"), options, &losses, err);
    if (r < 0)
        return r;
    (void)session_account(session);

    auto_buffer struct buffer sentences = {0};
    losses_describe(&losses, &sentences);
    if (sentences.size || options->always_warns)
        session_add_notice(session, "%s%s", options->occasion, buffer_bytes(&sentences).data);
    session_add_notice(session, "%s", json_text_member(root, "notice"));
    return 0;
}
