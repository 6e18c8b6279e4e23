#pragma once

#include "network/protocol.h"

/* Confines this process, which must have one thread. A step that fails is reported on the control
 * socket, and ends the process. */
void gateway_confine(const struct gateway_settings *settings);
