#include <string.h>

#include "api/cli/commands.h"
#include "network/answers/protocol.h"
#include "network/gateway/main.h"
#include "sandbox/launcher.h"

int main(int argc, char **argv)
{
    /* The service starts each launcher, the gateway and the answer parser by executing this binary
     * again, so that they inherit none of the server's memory. */
    if (argc == 2 && !strcmp(argv[1], LAUNCHER_COMMAND))
        return launcher_main();
    if (argc == 2 && !strcmp(argv[1], GATEWAY_COMMAND))
        return gateway_main();
    if (argc == 2 && !strcmp(argv[1], ANSWER_PARSER_COMMAND))
        return answer_parser_main();
    return commands_run(argc, argv);
}
