#include "analysis/findings.h"

const char *const level_names[] = {"none", "low", "medium", "high", "critical", NULL};
const char *const action_names[] = {"allow", "warn", "block", NULL};
const char *const category_names[] = {
    "filesystem",  "network",      "shell",       "secrets",        "obfuscation", "evasion",
    "destruction", "exfiltration", "persistence", "resource_abuse", NULL,
};
