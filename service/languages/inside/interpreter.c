#include "interpreter.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/cleanup.h"

void interpreter_receive(int socket, struct buffer *message, struct fds *fds)
{
    uint32_t size = 0;
    if (packet_receive(socket, &size, sizeof size, fds, MSG_WAITALL) < 0)
        _exit(127);
    for (size_t left = (size_t)size + 1; left;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(socket, buffer_reserve(message, left), left));
        if (got <= 0)
            _exit(127);
        buffer_resize(message, message->size + (size_t)got);
        left -= (size_t)got;
    }
    buffer_resize(message, size); /* This drops the NUL that ends the message. */
}

void interpreter_adopt_streams(const struct fds *fds)
{
    for (size_t stream = 0; stream < fds->count; stream++)
        if (fds->of[stream] < 3 || dup2(fds->of[stream], (int)stream) < 0)
            _exit(127);
}

void interpreter_release_streams(void)
{
    (void)fflush(NULL);
    int nothing = open("/dev/null", O_RDWR);
    for (int stream = 0; stream < 3; stream++)
        (void)dup2(nothing, stream);
    if (nothing >= 3)
        close_fd(&nothing);
}
