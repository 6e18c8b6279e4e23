/* The languages that the service knows, installed or not. Each is one JSON file: those in
 * definitions/ are built in, and --languages adds or replaces some. They are settled while the
 * service starts and last as long as the process, so a pointer to one needs no lock or reference.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/codec.h"
#include "base/error.h"
#include "base/strings.h"

/* The strategies that a file may choose by name. Each is implemented in C. */
enum warm_start { WARM_START_NONE, WARM_START_PYTHON, WARM_START_NODE };
enum session_kind {
    SESSION_NONE,
    SESSION_PYTHON,
    SESSION_BASH,
    SESSION_JAVASCRIPT,
    SESSION_TYPESCRIPT
};
enum entry_point { ENTRY_POINT_NONE, ENTRY_POINT_JAVA };
enum standard_library { STANDARD_LIBRARY_NONE, STANDARD_LIBRARY_GO };
/* Which of a function's arguments make up the command that it runs. */
enum command_form {
    COMMAND_FIRST, /* That one is a line of shell, or a list of words. */
    COMMAND_SECOND,
    COMMAND_ALL, /* Each is a word. One alone is a line of shell. */
    COMMAND_ALL_BUT_FIRST,
    COMMAND_JOINED, /* They are joined by spaces into a line of shell. */
};
extern const char *const command_form_names[]; /* NULL-ended */
/* How the analysis reads source code, and so which rules apply to it. */
enum syntax { SYNTAX_PYTHON, SYNTAX_JAVASCRIPT, SYNTAX_BASH, SYNTAX_C, SYNTAX_CPP, SYNTAX_COUNT };
extern const char *const syntax_names[]; /* NULL-ended */

/* The markers with which a simple scan can tell a language's comments from its strings. One with
 * a space is an opening marker and its closing one. */
struct language_syntax {
    struct strings comments; /* Each makes a comment of the rest of its line. */
    struct strings block_comments;
    struct strings strings;           /* Quotes within which a backslash escapes. */
    struct strings raw_strings;       /* Quotes within which it does not. */
    struct strings multiline_strings; /* Quotes that may span lines. */
    struct strings command_strings;   /* Quotes whose text is run by a shell. */
    struct strings heredocs;          /* Each comes before the word that ends a here document. */
    struct strings interpolation;     /* Code, or with no closing marker a name, in a string. */
    struct strings concatenation;     /* Operators besides "+" that join strings. */
    struct strings ambiguous;         /* After one of these, the scan cannot tell. */
    bool shell;                       /* Two lines that are joined are still a valid command. */
};

struct language {
    const char *name;
    struct strings aliases;
    const char *file;            /* The code is written to this file in /workspace. */
    const char *package;         /* What to install if the language is missing, or NULL. */
    struct strings sources;      /* Patterns for the input files that are part of the program. */
    struct strings opening_tags; /* Code that has none of these is given the first. */
    struct strings system_files; /* Patterns for host paths that sandboxes must see. */

    /* Only `run` is required. Once the language is found to be installed, the first word of each
     * is the path at which a sandbox sees that command. */
    struct strings run, compile, version;
    struct strings prefix;   /* Run on the host, it prints where the language is installed. */
    const json_t *fallbacks; /* Maps a command to another that serves if it is missing. */
    /* If set, the compiler writes this one program, which is started in place of run[0]. */
    const char *executable;
    struct strings env;               /* NAME=VALUE, for all three commands. */
    struct strings line_buffered_env; /* Added to a run that wants each line at once. */
    bool large_stack;                 /* The stack may grow to the memory limit. */
    bool fixed_stack;                 /* No request can change the stack limit. */
    bool crlf_to_lf;
    int threads;                  /* The runtime's own, unless its warm start counts them. */
    struct strings out_of_memory; /* What the runtime prints when it gets no more memory. */
    struct strings network_denials, filesystem_denials; /* What it prints after a refused target. */
    struct language_syntax syntax;

    enum warm_start warm_start;
    enum session_kind session;
    bool uses_environments;
    enum entry_point entry_point;
    enum standard_library standard_library;
    bool has_rules;
    enum syntax rules;
    /* Without rules, this maps patterns for the names of functions that run a command to the name
     * of a `command_form`. NULL means the usual ones. */
    const json_t *commands;
    const json_t *protocols;       /* Maps another protocol to its name for this language. */
    json_t *protocol_compile_args; /* Maps one to the `compile_args` of its requests. */
    int position;                  /* Lists show languages by this number, and then by name. */

    /* What discovery.h found on this host. */
    struct installation {
        _Atomic bool works; /* Its commands are there, and `version` has not failed. */
        _Atomic bool is_probed;
        char version[64];
        char missing[128]; /* The command that was not found, or that failed. */
        int own_threads;   /* The runtime's threads do not count toward limits.processes. */
    } installation;

    char digest[SHA256_HEX_SIZE]; /* Of the file, on which verdicts depend. */
    json_t *document;             /* The parsed file, which owns the texts above. */
    char *source;                 /* The file's path, or NULL for a built-in language. */
    struct language *next;
};

/* Reads every *.json in a directory. The error names the file and the field. */
int languages_load(const char *directory, struct error *err);

/* The head of the list of all languages. Only discovery.h changes them. */
struct language *languages_first(void);
/* Finds one by name or alias, in any letter case. Returns NULL if there is none. */
const struct language *language_find(const char *name);
/* The language of a request that names none. A file may replace it, but cannot remove it. */
const struct language *language_default(void);
bool language_is_installed(const struct language *language);
/* The command that starts its compiler, or else its interpreter. */
const char *language_tool(const struct language *language);

/* The language that a protocol such as "dify" calls `name`, or NULL. */
const struct language *language_of_protocol(const char *protocol, const char *name);
/* Appends the `compile_args` with which a protocol's own server would build this language. */
void language_add_protocol_args(const struct language *language, const char *protocol,
                                struct strings *args);
/* Appends all the names that language_of_protocol() knows for a protocol. */
void language_protocol_names(const char *protocol, struct strings *names);

/* Appends "a, b or c" for the installed languages that `wanted` accepts. NULL accepts all. */
void languages_add_list(struct buffer *out, bool (*wanted)(const struct language *language));
bool language_has_compiler(const struct language *language);
bool language_has_sessions(const struct language *language);
bool language_uses_environments(const struct language *language);

/* Appends source code, with the line ends that the language wants. */
void language_add_text(const struct language *language, struct bytes code, struct buffer *out);
/* Returns the position of the first of the language's opening tags, or the code's size. */
size_t language_find_opening_tag(const struct language *language, struct bytes code);
/* Returns what is written to `file` for this code. The caller frees it. */
struct buffer language_main_text(const struct language *language, struct bytes code);
