/* A submission's limits and switches. One table serves to read them, to show them, and to describe
 * them in /config_info. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "api/compat/advice.h"
#include "base/error.h"
#include "base/limits.h"

#define JUDGE0_PROTOCOL "judge0"

enum { MAX_BATCH_SIZE = 20, CALLBACK_TRIES = 3, CALLBACK_SECONDS = 5 };

enum setting_kind { SETTING_SECONDS, SETTING_INTEGER, SETTING_BOOLEAN };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the order is that of a row. */
struct setting {
    const char *name;
    enum setting_kind kind;
    double default_value, min;
    enum limit limit; /* The operator's ceiling on this limit is the setting's too. */
    double scale;     /* One of the setting's units is this many of the limit's. */
    bool is_applied;  /* Otherwise it is only bounded by the limit, and does not set it. */
    double max;       /* This bounds a setting that has no `scale`. */
};
extern const struct setting settings[]; /* The last has no name. */

extern const struct advice judge0_advice;

const struct setting *setting_find(const char *name);

/* Reads a number or a boolean, which may come as a string. Returns false for anything else. */
bool setting_parse(const json_t *value, double *ret);
/* Checks the setting in a submission, and applies it to `limits`. If it was sent, it is added to
 * `metadata`, which is where the job keeps it. */
int setting_read(const struct setting *setting, const json_t *submission, json_t *metadata,
                 struct limits *limits, struct error *err);
/* Returns the value that a job with this metadata has, as an answer shows it. */
json_t *setting_show(const struct setting *setting, const json_t *metadata);

json_t *settings_config_info(void);
