/* The commands that have an effect, or whose output can be worked out. */
#pragma once

#include "analysis/rules/shell/state.h"

struct invocation {
    struct shell *shell;
    struct scan *scan;
    const struct command *command;
    const char *name;       /* without its directory */
    struct words arguments; /* all, as given */
    struct words operands;
    struct words options, option_values; /* "-x" or "--long", and in step with them their values */
    struct value input;
};

struct command {
    const char *names; /* patterns */
    struct value (*run)(const struct invocation *invocation);
    const char *valued; /* the options that take a value */
    /* Patterns. With them, the row applies only if an argument matches one. */
    const char *only_with;
    enum act act;
    bool options_first; /* the first operand ends the options */
};

bool has_option(const struct invocation *invocation, const char *options);
/* The value of the first of these options that was given, or NULL. */
const struct value *option_value(const struct invocation *invocation, const char *options);
/* Unknown if there are too few. */
struct value operand(const struct invocation *invocation, size_t position);
/* Those of the input and of every argument. */
unsigned invocation_marks(const struct invocation *invocation);
/* The files named from this operand on, or else the input. */
struct value read_operands(const struct invocation *invocation, size_t first);

#define COMMAND(name) struct value name(const struct invocation *invocation)

/* files.c */
COMMAND(run_rm);
COMMAND(run_on_paths);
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
COMMAND(run_read);
COMMAND(run_test);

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
COMMAND(run_brake);
COMMAND(run_noted);
