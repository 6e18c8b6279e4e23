/* Verdicts from the rules and the model, and their history. A verdict is JSON, as the API shows it.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "exec/outcome.h"
#include "keys/caller.h"
#include "languages/program.h"
#include "store/page.h"

/* Call it after store_open() and runtimes_start(). */
int analysis_start(struct error *err);
/* Makes calls that wait for the model fail at once, now and from now on. */
void analysis_abort(void);
/* Call it after every other call has returned. */
void analysis_stop(void);

enum analysis_depth {
    ANALYSE_FULLY,      /* The rules and the model both judge. */
    ANALYSE_BEFORE_RUN, /* The model is skipped if the rules already block the code. */
    ANALYSE_RULES_ONLY, /* If there is a model, llm.status is "skipped". */
};

struct analysis_request {
    const struct program *program; /* The verdict goes in its owner's history. */
    const char *sha256;            /* This is the digest of the code as it was sent. */
    struct bytes context;
    enum analysis_depth depth;
    bool refresh;
    /* If set, the record is committed before the call returns. Otherwise it goes with the store's
     * next commit, so that a synchronous job commits once. */
    bool commit;
};

/* Blocks for at most the model's timeout, or twice that if another replica was asking first. It
 * fails only if the record cannot be committed. The verdict does not quote the program's secret
 * variables. */
int analysis_judge(const struct analysis_request *request, json_t **ret, struct error *err);
bool analysis_blocks(const json_t *verdict);
/* Tells whether a request of this depth can wait on the network. */
bool analysis_asks_model(enum analysis_depth depth);

/* Appends a run's denials to the history of its verdict as `runtime` findings, with the store's
 * next commit. They change no verdict. */
void analysis_note_denials(const json_t *verdict, const struct denials *denials);

/* Does the same for the findings of analysis/act_judge.h, which it takes over. They may be NULL. */
void analysis_note_acts(const json_t *verdict, json_t *findings);

/* Gives a page of the verdicts that `caller` may see. With `sha256`, in lower case, it gives only
 * those on code whose hash is that, or begins with it. */
int analysis_list(const struct caller *caller, const char *sha256, struct page page, json_t **ret,
                  struct error *err);

/* Returns "ok", "failing" or "disabled". */
const char *analysis_llm_health(void);
/* Has the model judge a harmless program, for `cordon doctor`. It needs no analysis_start(). */
int analysis_probe_llm(struct error *err);
