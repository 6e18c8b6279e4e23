/* Making one verdict of the two judges' opinions. */
#pragma once

#include "analysis/analysis.h"

/* Asks the judges that the request calls for. `ret_reusable` is false if the verdict is due to a
 * passing failure of either. */
json_t *verdict_make(const struct analysis_request *request, int64_t created_at,
                     bool *ret_reusable);

/* Whether `llm.status` is this one. */
bool verdict_has_llm_status(const json_t *verdict, const char *status);
