#include <string.h>

#include "api/cli/commands.h"
#include "network/gateway/main.h"
#include "sandbox/launcher.h"

int main(int argc, char **argv)
{
    /* The service starts each launcher, and the gateway, by executing this binary again, so that
     * they inherit none of the server's memory. */
    if (argc == 2 && !strcmp(argv[1], LAUNCHER_COMMAND))
        return launcher_main();
    if (argc == 2 && !strcmp(argv[1], GATEWAY_COMMAND))
        return gateway_main();
    return commands_run(argc, argv);
}
