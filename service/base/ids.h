#pragma once

#include <stdbool.h>

enum { NODE_NAME_MAX = 32, ID_SIZE = 80 };

/* Writes "[NODE-]KIND_" and 32 hex digits. The digits start with the time, so that new rows are
 * neighbours in the database's index. */
void new_id(const char *kind, char id[ID_SIZE]);

bool is_node_name(const char *name);
