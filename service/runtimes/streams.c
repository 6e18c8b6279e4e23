#include "runtimes/streams.h"

#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/layout.h"

int streams_open(struct streams *streams, struct error *err)
{
    /* Input is a file, so that neither side ever waits for the other to read. */
    int r = streams->theirs[STDIN_FILENO] = sealable_file("stdin");
    if (r < 0)
        return fail(err, -r, "cannot make a file for the program's input: %m");
    for (int stream = 0; r >= 0 && stream < STREAM_COUNT; stream++)
        r = output_pipe(&streams->ours[stream], &streams->theirs[STDOUT_FILENO + stream], err);
    return r;
}

int streams_set_input(const struct streams *streams, struct bytes input, struct error *err)
{
    int r = seal_file(streams->theirs[STDIN_FILENO], input);
    return r < 0 ? fail(err, -r, "cannot store the program's input: %m") : 0;
}

void streams_buffer_by_lines(const struct streams *streams, struct strings *env)
{
    struct stat pipe;
    if (fstat(streams->ours[STREAM_STDOUT], &pipe) < 0)
        return;
    auto_free char *inode = xformat("%llu", (unsigned long long)pipe.st_ino);
    variables_set(env, LINE_BUFFERED_VARIABLE, inode);
}

void streams_close_theirs(struct streams *streams)
{
    for (size_t i = 0; i < COUNT_OF(streams->theirs); i++)
        close_fd(&streams->theirs[i]);
}

void streams_close(struct streams *streams)
{
    streams_close_theirs(streams);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        close_fd(&streams->ours[stream]);
}
