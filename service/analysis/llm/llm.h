/* Has a language model judge code, at any OpenAI-compatible endpoint. It is used only with
 * --llm-url. */
#pragma once

#include "analysis/findings.h"
#include "base/error.h"
#include "languages/program.h"

int llm_start(struct error *err);
void llm_abort(void);
void llm_stop(void);

/* Changes with the endpoint, the model and what it is told, so that old verdicts are not reused. */
const char *llm_version(void);

/* Judges the code and the source files among the input files, on any thread. Returns the verdict's
 * `llm` member, whose status is "ok" or "failed". `ret` is always written: after a failure it holds
 * what was said of other parts, or nothing of note. */
json_t *llm_judge(const struct program *program, struct bytes context, struct opinion *ret);

bool llm_is_failing(void);
/* Has the model judge a harmless program. It works without llm_start(). */
int llm_probe(struct error *err);
