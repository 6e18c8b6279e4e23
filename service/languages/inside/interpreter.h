/* What the native parts of Python's and Node's interpreters share. */
#pragma once

#include "base/buffer.h"
#include "sandbox/protocol.h"

/* Waits for a message on the channel, and gives its fields and the descriptors that came with it.
 * An interpreter has no use once its channel has ended, so it then exits. */
void interpreter_receive(int socket, struct buffer *message, struct fds *fds);
/* Makes copies of them the standard streams. */
void interpreter_adopt_streams(const struct fds *fds);
/* Lets go of the call's streams, and makes sure that descriptors 0 to 2 are open. */
void interpreter_release_streams(void);
