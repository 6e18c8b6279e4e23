/* Seats in which a runtime that cannot be forked, such as Node, has already started, and waits just
 * before it would open the program. A language has a few from its first use until it falls idle. */
#pragma once

#include "runtimes/program.h"
#include "runtimes/seat.h"

void standby_start(void);
void standby_stop(void);

/* Whether the command that was started ahead is the one that this program would get. */
bool standby_suits(const struct program *program);
/* If none is ready, the seat is an ordinary cold one. */
int standby_take_seat(const struct program *program, struct seat *ret, struct error *err);
/* After a run that failed: whether the runtime died before it was told to open the program. */
bool standby_missed_program(const struct seat *seat);
