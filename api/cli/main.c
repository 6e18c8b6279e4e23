#include <string.h>

#include "api/cli/commands.h"
#include "sandbox/launcher.h"

int main(int argc, char **argv)
{
    /* The service starts its launcher as a fresh copy of this binary, which must hold nothing. */
    if (argc == 2 && !strcmp(argv[1], LAUNCHER_COMMAND))
        return launcher_main();
    return commands_run(argc, argv);
}
