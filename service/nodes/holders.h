/* Calls the layers that hold rows under the lease. */
#pragma once

#include "nodes/nodes.h"

/* These start and stop the thread that cleans up after ended leases. */
int holders_start(struct error *err);
void holders_stop(void);

void holders_tell_ended(void);
void holders_tell_held(void);
/* Fills `running` and `sessions`. */
void holders_count(struct node_report *report);
