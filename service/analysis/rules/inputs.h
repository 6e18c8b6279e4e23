/* What a request gives its program: standard input, arguments, variables and files.
 *
 * Only the close reading learns the first three. The first reading notes that they were asked for,
 * so its verdict holds whatever they are. */
#pragma once

#include "analysis/rules/scan.h"

/* A longer file is not followed as data, and a longer standard input only this far. */
enum { MAX_INPUT_SIZE = MIB };

/* Stands for the request's standard input, until something reads from it. */
struct value inputs_stream(void);
bool inputs_is_stream(struct value value);
/* Takes a line without its end, a word, or all that is left. */
enum portion { PORTION_LINE, PORTION_WORD, PORTION_REST };
struct value inputs_take(struct scan *scan, enum portion portion);
/* Returns any other value as it is, and takes the rest of the stream. */
struct value inputs_drain(struct scan *scan, struct value value);
struct bytes inputs_unread(const struct scan *scan);
/* Whether no more standard input can follow what is known of it. */
bool inputs_are_whole(const struct scan *scan);
/* Whether the close reading knows that some of the standard input is left. */
bool inputs_has_more(const struct scan *scan);

/* Returns the arguments of the code that is being read, as a list that may be "", or a hole. */
struct value inputs_arguments(struct scan *scan);

/* Returns a variable's value, or a hole. */
const char *inputs_variable(struct scan *scan, const char *name);
/* Whether the close reading knows that nothing has set the variable. */
bool inputs_lack_variable(struct scan *scan, const char *name);
/* Sets a variable for the commands that the code starts. */
void inputs_export(struct scan *scan, const char *name, struct value value);

/* How each input file is used. The states of all files last for one reading. */
struct file_use {
    const struct input_file *file;
    bool is_followed; /* It was read at the place where the code runs or imports it. */
    bool may_run;     /* The code may run it in a way that is not followed. */
    bool is_judged;   /* It was read on its own. */
};

struct input_files {
    struct file_use *uses;
    struct names by_path;
    bool any_may_run;
    bool has_packages; /* Some are in node_modules. */
    size_t bytes_sent; /* How much of the files has gone to the Python parser. */
};

void input_files_begin(struct input_files *files, const struct program *program);
void input_files_end(struct input_files *files);

/* Takes a resolved path. Returns NULL if no input file has it. */
struct file_use *inputs_find_file(const struct scan *scan, const char *resolved);
/* Notes that the file, or those that match the pattern, may be run in a way that is not followed.
 */
void inputs_may_run(struct scan *scan, const char *path);
/* Notes that the code runs files which it finds for itself, as a test runner does. */
void inputs_may_run_any(struct scan *scan);

/* Where findings were placed before an input file was entered. */
struct position {
    const char *file;
    int line, nesting;
};

/* Places findings in the file from now on. Returns false if it must not be read here, since it has
 * been too often or too deeply. It is then judged on its own. */
bool inputs_enter_file(struct scan *scan, struct file_use *use, struct position *ret);
void inputs_leave_file(struct scan *scan, const struct position *outer);
