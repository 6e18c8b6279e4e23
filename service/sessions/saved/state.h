/* Turns all that a session holds into an image, and an image into the contents of a new sandbox. */
#pragma once

#include "sessions/session.h"

struct save_options {
    /* It is a now_us() time, for the variables. 0 stands for the session's own limit. */
    int64_t deadline;
    /* The session is about to go whether it agrees or not. So variables that cannot be saved are
     * only named, and the owner's quota is stretched. */
    bool is_forced;
    bool files_only; /* The caller does not want the variables. */
};

/* Returns the most that the owner's images may count for, once this one is among them. */
int64_t state_quota(const struct save_options *options);

/* The caller holds the session (see lifecycle.c), and releases `image` even after a failure. */
int state_save(struct session *session, const struct save_options *options, struct image *image,
               struct error *err);

/* A draft is an image that can be loaded while another thread is still storing it. */
struct draft;
/* As state_save() on request. Free the draft before `image` is released. */
int state_save_draft(struct session *session, struct image *image, struct draft **ret,
                     struct error *err);
/* Waits until the image is whole. */
int draft_await(struct draft *draft, struct error *err);
void draft_free(struct draft **draft);
#define auto_draft __attribute__((cleanup(draft_free)))

/* Gives {"size_bytes", "lost_variables", "lost_processes", "lost_files"}. */
int state_summarize(const struct image *image, json_t **ret, struct error *err);

struct load_options {
    /* This sentence leads the warning about what was left behind. */
    const char *occasion;
    bool always_warns;
    /* The files come back even if the variables cannot, which are then named as lost. */
    bool spares_files;
    bool files_only;     /* The caller does not want the variables, and so has lost none. */
    struct draft *draft; /* It is NULL unless the image is that draft's. */
};

/* `session` has a new sandbox and no context, and nobody else can see it. After a failure it is
 * good only to be released. */
int state_load(struct session *session, const struct image *image,
               const struct load_options *options, struct error *err);
