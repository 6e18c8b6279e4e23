/* cordon backup DIR */
#include <stdio.h>

#include "api/cli/commands.h"
#include "base/config.h"
#include "store/store.h"

static const char usage[] =
    "cordon backup DIR [flags]\n"
    "\n"
    "Copies the jobs, history and keys as they are at one moment, even while the service runs.\n"
    "DIR must be new or empty. To restore, serve it: cordon serve --data-dir DIR";

static const struct flag flags[] = {DATA_DIR_FLAG, {0}};

static int back_up(const struct strings *words, struct error *err)
{
    if (words->count != 1)
        return refuse(err, ERROR_INVALID_REQUEST, "expected one DIR; see: cordon backup --help");
    int r = config_complete_data_dir(err);
    if (r >= 0)
        r = store_back_up(words->items[0], err);
    if (r >= 0)
        (void)printf("Backed up %s to %s\n", config.data_dir, words->items[0]);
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
