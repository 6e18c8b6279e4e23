/* cordon backup DIR */
#include <stdio.h>

#include "api/cli/commands.h"
#include "base/config.h"
#include "store/store.h"

static const char usage[] =
    "cordon backup DIR [flags]\n"
    "\n"
    "Copies the jobs, history and keys as they are at one moment, even while the service runs,\n"
    "and verifies the copy.\n"
    "DIR must be new or empty. To restore, serve it: cordon serve --data-dir DIR\n"
    "With CORDON_DATABASE_URL it copies that database, and cordon import DIR restores it.";

static bool salvage;

static const struct flag flags[] = {
    DATA_DIR_FLAG,
    {"salvage", FLAG_SWITCH, &salvage,
     .help = "Keep the copy of a damaged directory; the exit status is still 1"},
    {0},
};

static void print_report(const char *destination, const struct backup_report *report)
{
    (void)printf("Backed up %s to %s\n", store_is_shared() ? "the database" : config.data_dir,
                 destination);
    if (report->has_seal_file)
        (void)puts("It includes seal.key (mode 600), which opens the sealed secrets, so keep it as"
                   " private as they are.");
    if (report->needs_seal_variable)
        (void)puts(store_is_shared()
                       ? "CORDON_SEAL_KEY is not copied. Import the backup with the same value."
                       : "CORDON_SEAL_KEY is not copied. Serve the backup with the same value.");
    if (report->is_unsealed)
        (void)puts(
            "Its jobs were stored before sealing, so their secret variables are in clear until"
            " this version serves it. Replace it with a new backup after the upgrade.");
}

static int back_up(const struct strings *words, struct error *err)
{
    if (words->count != 1)
        return refuse(err, ERROR_INVALID_REQUEST, "expected one DIR; see: cordon backup --help");
    struct backup_report report;
    int r = store_choose(err);
    if (r >= 0)
        r = store_back_up(words->items[0], salvage, &report, err);
    if (r >= 0)
        print_report(words->items[0], &report);
    return r;
}

int command_backup(int argc, char **argv)
{
    struct error err;
    auto_strings struct strings words = {0};
    int r = flags_parse(flags, argc, argv, &words, &err);
    if (r != 0)
        return command_explain(r, usage, flags, &err);
    return back_up(&words, &err) < 0 ? command_fail(&err) : 0;
}
