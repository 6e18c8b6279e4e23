/* Starts the gateway's process, and starts it again when it dies. */
#pragma once

#include "network/dial.h"
#include "network/protocol.h"
#include "sandbox/protocol.h"

/* Returns once the first gateway is confined and ready. From then on `tick` is called several times
 * a second, and as soon as a new gateway is ready. */
int supervisor_start(const struct dialer *dialer, void (*tick)(bool has_gateway),
                     struct error *err);
void supervisor_stop(void);

/* Counts the gateways that have been ready, so that it tells one from the next. */
int64_t supervisor_generation(void);
/* Sends an order on the control socket, and returns the generation that got it, or 0. A gateway
 * that does not take it is replaced. */
int64_t supervisor_send(struct order order, const struct fds *fds);
