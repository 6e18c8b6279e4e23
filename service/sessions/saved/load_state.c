/* Loads an image into a new sandbox. root.h describes what is in one. */
#include <fcntl.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/io.h"
#include "base/json.h"
#include "sessions/memory.h"
#include "sessions/saved/losses.h"
#include "sessions/saved/root.h"
#include "sessions/saved/state.h"
#include "sessions/variables.h"

/* Loading variables also imports their modules again. */
enum { MIN_LOAD_MS = 10000 };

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
    if (r >= 0)
        r = load_blob(image, root, "xattrs", &tree.xattrs, -1, err);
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
    const char *name = json_text_member(object, "language");
    const struct language *language = language_find(name);
    *ret = *last = context_new(session, language ? language : language_default(),
                               json_text_member(object, "directory"));
    (*last)->missing_language = language ? NULL : xstrdup(name);
    (*last)->descriptors = descriptors;
    (*last)->call_count = json_integer_value(json_object_get(object, "call_count"));
    (void)snprintf((*last)->id, sizeof(*last)->id, "%s", json_text_member(object, "id"));
    return 0;
}

static int load_contexts(struct session *session, const struct image *image, const json_t *list,
                         const struct load_options *options, struct losses *losses,
                         struct error *err)
{
    struct time_allowed time = variables_time(session, MIN_LOAD_MS, options->spares_files);
    for (size_t i = 0; i < json_array_size(list); i++) {
        struct context *context = NULL;
        auto_saved_variables struct saved_variables saved = SAVED_VARIABLES_INIT;
        int r = add_context(session, json_array_get(list, i), &context, err);
        if (r >= 0 && !options->files_only)
            r = read_variables(image, json_array_get(list, i), &saved, err);
        if (r < 0)
            return r;
        if (options->files_only)
            context->call_count = 0;
        int ready = options->draft && i == 0 ? draft_python(options->draft) : -1;
        if (ready >= 0 && (saved.python = fcntl(ready, F_DUPFD_CLOEXEC, 0)) < 0)
            return fail(err, errno, "cannot hand over the saved variables: %m");
        r = variables_load(context, &saved, time, losses->variables, err);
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
    json_auto_t *root = options->draft ? json_incref(draft_root(options->draft)) : NULL;
    int r = root ? 0 : root_read(image, &root, err);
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
