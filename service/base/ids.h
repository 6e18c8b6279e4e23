#pragma once

#include <stdbool.h>

enum { NODE_NAME_MAX = 32, ID_SIZE = 80 };

/* "[NODE-]KIND_" and 32 hex digits, which start with the time so that new rows index together. */
void new_id(const char *kind, char id[ID_SIZE]);

bool is_node_name(const char *name);
