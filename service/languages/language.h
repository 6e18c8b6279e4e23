/* The languages that the service knows, installed or not. Each is one JSON file: those in
 * definitions/ are built in, and --languages adds or replaces some. They are settled while the
 * service starts and last as long as the process, so a pointer to one needs no lock or reference.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

/* The strategies that a file may choose by name. Each is implemented in C. */
enum warm_start { WARM_START_NONE, WARM_START_PYTHON, WARM_START_NODE };
enum session_kind { SESSION_NONE, SESSION_PYTHON, SESSION_BASH };
/* How the analysis reads source code, and so which rules apply to it. */
enum syntax { SYNTAX_PYTHON, SYNTAX_JAVASCRIPT, SYNTAX_BASH, SYNTAX_C, SYNTAX_CPP, SYNTAX_COUNT };
extern const char *const syntax_names[]; /* NULL-ended */

/* The markers with which a simple scan can tell a language's comments from its strings. */
struct language_syntax {
    struct strings comments;          /* Each makes a comment of the rest of its line. */
    struct strings strings;           /* Quotes within which a backslash escapes. */
    struct strings raw_strings;       /* Quotes within which it does not. */
    struct strings multiline_strings; /* Quotes that may span lines. */
    struct strings ambiguous;         /* After one of these, the scan cannot tell. */
    bool shell;                       /* Two lines that are joined are still a valid command. */
};

struct language {
    const char *name;
    struct strings aliases;
    const char *file;    /* The code is written to this file in /workspace. */
    const char *package; /* What to install if the language is missing, or NULL. */

    /* Only `run` is required. Once the language is found to be installed, the first word of each
     * is the path at which a sandbox sees that command. */
    struct strings run, compile, version;
    const json_t *fallbacks; /* Maps a command to another that serves if it is missing. */
    /* If set, the compiler writes this one program, which is started in place of run[0]. */
    const char *executable;
    struct strings env;               /* NAME=VALUE, for all three commands. */
    struct strings line_buffered_env; /* Added to a run that wants each line at once. */
    bool large_stack;                 /* The stack may grow to the memory limit. */
    bool crlf_to_lf;
    struct language_syntax syntax;

    enum warm_start warm_start;
    enum session_kind session;
    bool uses_environments;
    enum syntax rules;
    const json_t *protocols; /* Maps another protocol to its name for this language. */
    int position;            /* Lists show languages by this number, and then by name. */

    /* What languages_discover() found on this host. */
    struct installation {
        bool works;
        char version[64];
        char missing[128]; /* The command that was not found, or that failed. */
        int own_threads;   /* The runtime's threads do not count toward limits.processes. */
    } installation;

    json_t *document; /* The parsed file, which owns the texts above. */
    char *source;     /* The file's path, or NULL for a built-in language. */
    struct language *next;
};

/* Reads every *.json in a directory. The error names the file and the field. */
int languages_load(const char *directory, struct error *err);

/* The head of the list of all languages. Only languages_discover() changes them. */
struct language *languages_first(void);
/* Finds one by name or alias, in any letter case. Returns NULL if there is none. */
const struct language *language_find(const char *name);
/* The language of a request that names none. A file may replace it, but cannot remove it. */
const struct language *language_default(void);
bool language_is_installed(const struct language *language);

/* The language that a protocol such as "dify" calls `name`, or NULL. */
const struct language *language_of_protocol(const char *protocol, const char *name);
/* Appends all the names that language_of_protocol() knows for a protocol. */
void language_protocol_names(const char *protocol, struct strings *names);

/* Appends "a, b or c" for the installed languages that `wanted` accepts. NULL accepts all. */
void languages_add_list(struct buffer *out, bool (*wanted)(const struct language *language));
bool language_has_compiler(const struct language *language);
bool language_has_sessions(const struct language *language);
bool language_uses_environments(const struct language *language);

/* Returns [{"name", "version", "aliases"}] for those that are installed. */
json_t *languages_describe(void);
/* Returns what is written to `file` for this code. The caller frees it. */
struct buffer language_main_text(const struct language *language, struct bytes code);
