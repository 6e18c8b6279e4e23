/* The operations that code can perform, in any language. Each function records facts for the rules,
 * and tracks where the data goes. */
#pragma once

#include "analysis/rules/scan.h"

/* Returns the file's content. */
struct value act_read(struct scan *scan, const char *path);
/* Adds to the file's content. */
void act_write(struct scan *scan, const char *path, struct value content);
/* These read and write a file that is already open, so they record no new fact. */
struct value act_read_open(struct scan *scan, const char *path);
void act_append(struct scan *scan, const char *path, struct value content);
void act_copy(struct scan *scan, const char *from, const char *to);
/* `act` is ACT_DELETE, ACT_DELETE_TREE or ACT_CHANGE_ACCESS. */
void act_on_path(struct scan *scan, enum act act, const char *path);
/* The mode, or the owner, is spelled as for chmod and chown. */
void act_change_mode(struct scan *scan, const char *path, const char *mode);
void act_change_directory(struct scan *scan, const char *path);
void act_change_root(struct scan *scan, const char *path);

/* These two return the connection, which also stands for what it receives. */
struct value act_connect(struct scan *scan, const char *address);
struct value act_listen(struct scan *scan, const char *address);
void act_send(struct scan *scan, struct value connection, unsigned data_taints);
/* Connects a process's standard streams to `stream`. */
void act_attach(struct scan *scan, const char *how, struct value stream);

struct value act_read_variable(struct scan *scan, const char *name);

/* These return what the code prints. */
struct value act_evaluate(struct scan *scan, enum syntax syntax, struct value code);
/* Runs a file, in the language of its first line if it names one. */
struct value act_run_file(struct scan *scan, enum syntax syntax, const char *path,
                          struct words arguments);

/* The language of an interpreter's command, such as python3. */
bool interpreter_syntax(const char *command, enum syntax *ret);
/* The language that a first line of "#!" names. */
bool script_syntax(struct bytes script, enum syntax *ret);
