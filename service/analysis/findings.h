/* What rules, the model or a run found in some code. */
#pragma once

#include <jansson.h>
#include <stddef.h>

enum level { LEVEL_NONE, LEVEL_LOW, LEVEL_MEDIUM, LEVEL_HIGH, LEVEL_CRITICAL };
enum action { ACTION_ALLOW, ACTION_WARN, ACTION_BLOCK };
enum category {
    CATEGORY_FILESYSTEM,
    CATEGORY_NETWORK,
    CATEGORY_SHELL,
    CATEGORY_SECRETS,
    CATEGORY_OBFUSCATION,
    CATEGORY_EVASION,
    CATEGORY_DESTRUCTION,
    CATEGORY_EXFILTRATION,
    CATEGORY_PERSISTENCE,
    CATEGORY_RESOURCE_ABUSE,
};

/* These are spelled as in the API, and each list ends with NULL. */
extern const char *const level_names[], *const action_names[], *const category_names[];

/* One judge's view of a program. */
struct opinion {
    enum level level;
    enum action action;
    double confidence;
    char reason[512];
    /* This owned array of {"rule", "category", "level", "line", "message", "source"} has the
     * highest level first. A finding in an input file also has "file". */
    json_t *findings;
};
