#include "api/cli/commands.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/text.h"

/* Constructors fill this list, sorted by name, before main() runs. */
static struct command *commands;

COMMAND(backup, "Copy the jobs, history and keys, even while serving");
COMMAND(doctor, "Try each protection on this host, and say how to mend what is missing");
COMMAND(keys, "Create, rotate, list and revoke API keys");

void command_register(struct command *command)
{
    struct command **place = &commands;
    while (*place && strcmp((*place)->name, command->name) < 0)
        place = &(*place)->next;
    command->next = *place;
    *place = command;
}

int command_fail(const struct error *err)
{
    (void)fprintf(stderr, "cordon: %s\n", err->message);
    return err->kind == ERROR_INVALID_REQUEST ? EXIT_USAGE : EXIT_FAILURE;
}

int command_explain(int parse_result, const char *usage, const struct flag *flags,
                    const struct error *err)
{
    if (parse_result != FLAGS_WANT_HELP)
        return command_fail(err);
    (void)printf("Usage: %s\n\n", usage);
    flags_print_help(flags, stdout);
    return EXIT_SUCCESS;
}

static void print_overview(FILE *out)
{
    (void)fputs("Cordon runs untrusted code in a sandbox, over HTTP.\n\n"
                "Usage: cordon COMMAND [FLAGS]\n\n",
                out);
    for (const struct command *command = commands; command; command = command->next)
        (void)fprintf(out, "  %-8s %s\n", command->name, command->summary);
    (void)fputs("\ncordon COMMAND --help lists a command's flags, and cordon --version prints the "
                "version.\n",
                out);
}

static int run_named(const char *name, int argc, char **argv)
{
    auto_strings struct strings names = {0};
    for (const struct command *command = commands; command; command = command->next) {
        if (!strcmp(command->name, name))
            return command->run(argc, argv);
        strings_add(&names, command->name);
    }
    struct error err;
    if (*name == '-')
        (void)refuse_field(&err, name, "flags go after a command, as in: cordon serve %s", name);
    else
        (void)refuse_field(&err, name, "unknown command; the nearest is %s",
                           nearest_name((const char *const *)names.items, name));
    return command_fail(&err);
}

int commands_run(int argc, char **argv)
{
    static const char *const help_words[] = {"help", "--help", "-h", NULL};
    static const char *const version_words[] = {"version", "--version", NULL};
    json_object_seed(0); /* jansson must be seeded before any thread starts. */
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    if (name_index(version_words, argv[1]) >= 0) {
        (void)puts("cordon " CORDON_VERSION);
        return EXIT_SUCCESS;
    }
    if (name_index(help_words, argv[1]) < 0)
        return run_named(argv[1], argc - 2, argv + 2);
    if (argc > 2)
        return run_named(argv[2], 1, (char *[]){"--help", NULL});
    print_overview(stdout);
    return EXIT_SUCCESS;
}
