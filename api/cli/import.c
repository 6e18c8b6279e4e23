/* cordon import DIR */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "api/cli/commands.h"
#include "base/clock.h"
#include "base/config.h"
#include "store/store.h"
#include "store/transfer/import.h"

COMMAND(import, "Bring a data directory or a backup into the replicas' database");

static const char usage[] =
    "cordon import DIR [flags]\n"
    "\n"
    "Copies all that a single host's data directory holds into the database that\n"
    "CORDON_DATABASE_URL names, and seals its secrets with CORDON_SEAL_KEY.\n"
    "It imports everything or nothing, and leaves DIR as it was. Stop DIR's server first.";

static bool salvage;
static volatile sig_atomic_t has_signal;

static const struct flag flags[] = {
    {"salvage", FLAG_SWITCH, &salvage,
     .help = "Import a directory that has lost payload files; the exit status is still 1"},
    {0},
};

static void note_signal(__attribute__((unused)) int number)
{
    has_signal = true;
}

static bool is_interrupted(void)
{
    return has_signal;
}

/* The first signal lets the import remove its temporary copy, and a second ends it at once. */
static void catch_signals(void)
{
    const struct sigaction action = {.sa_handler = note_signal,
                                     .sa_flags = (int)SA_RESETHAND | SA_RESTART};
    (void)sigaction(SIGINT, &action, NULL);
    (void)sigaction(SIGTERM, &action, NULL);
}

static void print_report(const char *directory, const struct import_report *report)
{
    if (report->imported_at) {
        char time[TIMESTAMP_SIZE];
        format_timestamp(report->imported_at, time);
        (void)printf("%s was already imported at %s, so nothing was changed.\n", directory, time);
        return;
    }
    (void)printf("Imported %s\n", directory);
    for (size_t i = 0; i < report->counts.count; i++)
        (void)printf("  %s\n", report->counts.items[i]);
    for (size_t i = 0; i < report->notes.count; i++)
        (void)puts(report->notes.items[i]);
}

static int import(const struct strings *words, struct error *err)
{
    if (words->count != 1)
        return refuse(err, ERROR_INVALID_REQUEST, "expected one DIR; see: cordon import --help");
    config.data_dir = words->items[0];
    int r = config_complete_data_dir(err);
    if (r < 0)
        return r;
    if (!store_is_shared())
        return refuse(err, ERROR_INVALID_REQUEST,
                      "set CORDON_DATABASE_URL to the database to import into");
    catch_signals();
    auto_import_report struct import_report report = {0};
    r = store_import(&(struct import_options){words->items[0], salvage, is_interrupted}, &report,
                     err);
    if (r < 0)
        return r;
    print_report(words->items[0], &report);
    if (report.damage_count)
        return fail(err, EBADMSG, "%" PRId64 " of its payload files could not be imported",
                    report.damage_count);
    return 0;
}

int command_import(int argc, char **argv)
{
    struct error err;
    auto_strings struct strings words = {0};
    int r = flags_parse(flags, argc, argv, &words, &err);
    if (r != 0)
        return command_explain(r, usage, flags, &err);
    return import(&words, &err) < 0 ? command_fail(&err) : 0;
}
