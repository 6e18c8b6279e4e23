/* What this kernel offers. */
#pragma once

/* The version of Landlock's interface; 0 if it is absent, or too old to use. */
int landlock_abi(void);
