/* Verdicts from rules and model, and their history. Verdicts are JSON as the API shows them. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "keys/caller.h"
#include "runtimes/program.h"
#include "store/page.h"

/* After store_open() and runtimes_start(). */
int analysis_start(struct error *err);
/* Makes calls that wait for the model fail at once, now and from now on. */
void analysis_abort(void);
/* After the last call has returned. */
void analysis_stop(void);

enum analysis_depth {
    ANALYSE_FULLY,      /* rules and model */
    ANALYSE_AS_GATE,    /* the same, but a rules block needs no model */
    ANALYSE_RULES_ONLY, /* llm.status is "skipped" if there is a model */
};

struct analysis_request {
    const struct program *program; /* the history is that of its owner */
    const char *sha256;            /* of the code as sent */
    struct bytes context;
    enum analysis_depth depth;
    bool refresh;
    /* The record is committed before the call returns. Otherwise it goes with the store's next
     * commit, so that a synchronous job commits once. */
    bool commit;
};

/* Blocks for at most the model's timeout. Fails only if the record cannot be committed. */
int analysis_judge(const struct analysis_request *request, json_t **ret, struct error *err);
bool analysis_blocks(const json_t *verdict);
/* Whether a request of this depth can wait on the network. */
bool analysis_asks_model(enum analysis_depth depth);

/* Appends a run's denials to the history of its verdict as `runtime` findings, with the store's
 * next commit. They change no verdict. */
void analysis_note_denials(const json_t *verdict, const json_t *denials);

/* A page of what `caller` may see: all, or with `sha256` that code's (ERROR_NOT_FOUND if none). */
int analysis_list(const struct caller *caller, const char *sha256, struct page page, json_t **ret,
                  struct error *err);

/* "ok", "failing" or "disabled". */
const char *analysis_llm_health(void);
/* For `cordon doctor`, without analysis_start(): has the model judge a harmless program. */
int analysis_probe_llm(struct error *err);
