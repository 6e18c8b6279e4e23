/* What to run. Every field has been validated, and the bytes are borrowed from the request. */
#pragma once

#include "base/buffer.h"
#include "base/limits.h"
#include "base/strings.h"
#include "exec/comparison.h"
#include "exec/input_file.h"
#include "languages/language.h"
#include "network/access.h"

/* A directory of Python packages with an interpreter of its own: see languages/python_site.h. */
struct python_site;

struct program {
    const struct language *language;
    struct bytes code;  /* It has no BOM or Markdown fence, and is run and analysed as it is. */
    struct bytes input; /* Standard input. */
    struct expectation expectation; /* Only the service reads it, and no sandbox is given it. */
    struct strings args, compile_args;
    struct strings env; /* NAME=VALUE */
    struct input_file *files;
    size_t file_count;
    struct limits limits;
    struct network_access network;
    json_t *tools; /* These are the functions that its caller runs for it, or NULL. */
    bool line_buffered;
    bool stderr_to_stdout;
    bool raw_output, compile_output; /* These ask for the outcome's `extras`. */
    const char *main_file;           /* NULL leaves the name of the code's file to the language. */
    const char *compile_script; /* This input file is run in place of a compiler. It may be NULL. */
    bool is_session_call;
    bool large_stack;         /* The stack may grow to the memory limit, whatever the language. */
    int64_t stack_mb;         /* Unless it is 0, the stack may grow to this instead. */
    struct python_site *site; /* NULL means the service's own Python. */
    const char *owner;        /* Builds are shared only among the programs of one owner. */
};

static inline bool program_is_compiled(const struct program *program)
{
    return program->language->compile.count || program->compile_script;
}
