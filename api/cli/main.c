#include <string.h>

#include "api/cli/commands.h"
#include "sandbox/launcher.h"

int main(int argc, char **argv)
{
    /* The service starts each launcher by executing this binary again, so that the launcher
     * inherits none of the server's memory. */
    if (argc == 2 && !strcmp(argv[1], LAUNCHER_COMMAND))
        return launcher_main();
    return commands_run(argc, argv);
}
