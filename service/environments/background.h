/* Work that no request waits for, and that the service finishes before it stops. */
#pragma once

/* Does it on a thread of its own, or on this one if none can be had. */
void background_run(const char *name, void (*work)(void *argument), void *argument);
/* Until all has been done, including what is added meanwhile. */
void background_wait(void);
