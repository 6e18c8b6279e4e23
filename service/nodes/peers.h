/* Starts and stops the cache behind nodes_find_by_lease() and nodes_find_by_slot(). */
#pragma once

void peers_start(void);
void peers_stop(void);
