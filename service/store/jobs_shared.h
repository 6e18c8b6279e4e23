/* Between the files that implement jobs.h. */
#pragma once

#include "store/database.h"
#include "store/jobs.h"

#define SQL_UNFINISHED "status IN ('queued', 'running')"

/* What job_tags holds for one entry of metadata. */
int64_t metadata_tag(const char *key, const json_t *value);
