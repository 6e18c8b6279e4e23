/* The thread that ends sessions when their time is up, and keeps count of what they use between
 * calls, where background threads and processes may go on. With no session, it sleeps. */
#pragma once

#include "base/error.h"

int warden_start(struct error *err);
void warden_stop(void);
/* After a session was added, or its end moved closer. */
void warden_wake(void);
