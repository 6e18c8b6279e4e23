/* A server's thread that listens for notifications, and finds out when the database is away and
 * when it is back. */
#pragma once

#include "store/database.h"

int monitor_start(struct error *err);
void monitor_stop(void);

bool monitor_finds_writable(void);
/* Takes the result of a write, which may show that the database's disk is full. */
void monitor_note_write(int result, const struct error *err);
