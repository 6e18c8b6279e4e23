/* The commands that have an effect, or whose output can be worked out. */
#pragma once

#include "analysis/rules/shell/reader.h"

struct invocation {
    struct shell *shell;
    struct scan *scan;
    const struct command *command;
    const char *name;       /* The name has no directory. */
    struct words arguments; /* All arguments, as they were given. */
    struct words operands;
    /* Each option, as "-x" or "--long", and its value at the same index. */
    struct words options, option_values;
    struct value input;
};

struct command {
    const char *names; /* patterns */
    struct value (*run)(const struct invocation *invocation);
    const char *valued; /* The options that take a value. */
    /* If these patterns are set, the row applies only when an argument matches one. */
    const char *only_with;
    enum act act;
    bool options_first; /* The first operand ends the options. */
};

bool has_option(const struct invocation *invocation, const char *options);
/* Returns the value of the first of these options that was given, or NULL. */
const struct value *option_value(const struct invocation *invocation, const char *options);
/* Returns an unknown value if there are too few operands. */
struct value operand(const struct invocation *invocation, size_t position);
/* Returns the taints of the input and of every argument together. */
unsigned invocation_taints(const struct invocation *invocation);
/* Reads the files that the operands name, from `first` on. If there are none, it returns the
 * input. */
struct value read_operands(const struct invocation *invocation, size_t first);

#define COMMAND(name) struct value name(const struct invocation *invocation)

/* files.c */
COMMAND(run_rm);
COMMAND(run_on_paths);
COMMAND(run_touch);
COMMAND(run_overwriter);
COMMAND(run_chmod);
COMMAND(run_cp);
COMMAND(run_mv);
COMMAND(run_dd);
COMMAND(run_tee);
COMMAND(run_sed);
COMMAND(run_find);
COMMAND(run_ls);
COMMAND(run_tar);
COMMAND(run_zip);
COMMAND(run_cd);
COMMAND(run_chroot);

/* filters.c */
COMMAND(run_echo);
COMMAND(run_printf);
COMMAND(run_cat);
COMMAND(run_reader);
COMMAND(run_matcher);
COMMAND(run_summary);
COMMAND(run_decoder);
COMMAND(run_rev);
COMMAND(run_tr);
COMMAND(run_printenv);
COMMAND(run_realpath);

/* variables.c */
COMMAND(run_read);
COMMAND(run_set);
COMMAND(run_setter);
COMMAND(run_shift);

/* conditions.c */
COMMAND(run_test);
COMMAND(run_constant);
enum truth grep_matches(const struct invocation *invocation, const char *input);

/* network.c */
COMMAND(run_curl);
COMMAND(run_wget);
COMMAND(run_netcat);
COMMAND(run_socat);
COMMAND(run_scp);
COMMAND(run_client);
COMMAND(run_installer);

/* processes.c */
COMMAND(run_wrapper);
COMMAND(run_env);
COMMAND(run_xargs);
COMMAND(run_eval);
COMMAND(run_trap);
COMMAND(run_source);
COMMAND(run_interpreter);
COMMAND(run_foreign_interpreter);
COMMAND(run_kill);
COMMAND(run_crontab);
COMMAND(run_useradd);
COMMAND(run_mount);
COMMAND(run_jump);
COMMAND(run_wait);
COMMAND(run_inspector);
COMMAND(run_plain_act);
