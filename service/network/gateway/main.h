/* The gateway's process. The service starts it by executing this binary again, with no variables,
 * so it has none of the service's memory. */
#pragma once

#define GATEWAY_COMMAND "gateway"

int gateway_main(void);
