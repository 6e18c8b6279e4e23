/* A SandboxFusion /run_code body, as an /execute body. A pure function of untrusted JSON. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/error.h"

struct fusion_request {
    json_t *body;    /* for /execute */
    json_t *inputs;  /* base64 contents, by their paths under /workspace */
    json_t *fetches; /* paths under /workspace, by the names that the caller gave them */
    bool is_compiled, is_pytest;
};

/* `ret` is the caller's to free, even after a refusal. */
int fusion_request_parse(json_t *sent, struct fusion_request *ret, struct error *err);
void fusion_request_free(struct fusion_request *request);

/* Whether the job of a pytest request failed because this Python has no pytest. */
bool fusion_lacks_pytest(const json_t *job);
