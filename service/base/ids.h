#pragma once

#include <stdbool.h>

enum { NODE_NAME_MAX = 32, SHARED_NODE_NAME_MAX = 253, ID_SIZE = 80 };

/* Returns the name that ids and labels start with, which is "" without --node. It is also "" with a
 * database, where any replica can answer for any id. */
const char *id_prefix(void);

/* Writes "[NODE-]KIND_" and 32 hex digits. The digits start with the time, so that new rows are
 * neighbours in the database's index. */
void new_id(const char *kind, char id[ID_SIZE]);

enum { LABEL_DIGITS = 25 };

/* Writes an id that can be part of a host name: the node's name, and then LABEL_DIGITS digits in
 * base 32. Nine are the time, and the other sixteen are 80 random bits. */
void new_label(char id[ID_SIZE]);
/* Whether it has that form, for any node. */
bool is_label(const char *text);

/* The dashboard shows an id by its last digits, which are random, and lists can search for them. */
enum { SHORT_ID_DIGITS = 8 };
const char *short_id_of(const char *id);
