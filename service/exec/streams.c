#include "exec/streams.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/files.h"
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

int streams_adopt(struct streams *streams, enum stream stream, int pipe)
{
    auto_close int ours = pipe;
    auto_free char *path = xformat("/proc/self/fd/%d", pipe);
    AS_SANDBOX_USER; /* The pipe is that user's. */
    int theirs = open(path, O_WRONLY | O_CLOEXEC);
    if (theirs < 0)
        return -errno;
    int waiting = 0;
    (void)ioctl(ours, FIONREAD, &waiting);
    char ignored[16384];
    for (ssize_t got = 0; waiting > 0 && (got = read(ours, ignored, sizeof ignored)) > 0;)
        waiting -= (int)got;
    close_fd(&streams->ours[stream]);
    close_fd(&streams->theirs[STDOUT_FILENO + stream]);
    streams->ours[stream] = take_fd(&ours);
    streams->theirs[STDOUT_FILENO + stream] = theirs;
    return 0;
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

static struct bytes move_to_start(struct capture *capture, struct bytes part)
{
    size_t before = capture->text.size;
    utf8_repair(&capture->text, part);
    capture->start_size += part.size;
    buffer_drop_front(&capture->rest, part.size);
    return bytes_after(buffer_bytes(&capture->text), before);
}

static void drop_all_but(struct capture *capture, size_t kept)
{
    capture->dropped += capture->rest.size - kept;
    buffer_drop_front(&capture->rest, capture->rest.size - kept);
}

struct bytes capture_add(struct capture *capture, struct bytes output)
{
    buffer_add(&capture->rest, output.data, output.size);
    struct bytes added = bytes_of("");
    if (!capture->start_is_full) {
        size_t room = (capture->limit + 1) / 2 - capture->start_size;
        struct bytes part = buffer_bytes(&capture->rest);
        capture->start_is_full = part.size >= room;
        part.size = capture->start_is_full ? room : part.size;
        part.size = utf8_whole_size(part);
        added = move_to_start(capture, part);
    }
    /* The end is trimmed only at twice its size, so that a flood is not moved along byte by
     * byte. */
    size_t end_room = capture->limit - capture->start_size;
    if (capture->start_is_full && capture->rest.size > 2 * end_room)
        drop_all_but(capture, end_room);
    return added;
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xC0) == 0x80;
}

struct bytes capture_end(struct capture *capture)
{
    size_t kept = capture->limit - capture->start_size;
    struct bytes added = bytes_of("");
    capture->truncated = capture->dropped || capture->rest.size > kept;
    if (capture->truncated) {
        const char *end = capture->rest.data + capture->rest.size;
        for (int skipped = 0; skipped < 3 && kept && is_continuation(*(end - kept)); skipped++)
            kept--;
        drop_all_but(capture, kept);
        buffer_format(&capture->text, "\n[... %" PRIu64 " bytes omitted ...]\n", capture->dropped);
        utf8_repair(&capture->text, buffer_bytes(&capture->rest));
    } else {
        added = move_to_start(capture, buffer_bytes(&capture->rest));
    }
    buffer_free(&capture->rest);
    return added;
}

size_t capture_size(const struct capture *capture)
{
    return capture->text.size + capture->dropped + capture->rest.size;
}

size_t capture_tail(const struct capture *capture, size_t max, struct buffer *out)
{
    struct bytes rest = buffer_bytes(&capture->rest);
    size_t from = rest.size - MIN(rest.size, MIN(max, capture->limit - capture->start_size));
    for (int skipped = 0; skipped < 3 && from < rest.size && is_continuation(rest.data[from]);
         skipped++)
        from++;
    struct bytes tail = bytes_after(rest, from);
    tail.size = utf8_whole_size(tail);
    utf8_repair(out, tail);
    return capture->dropped + from;
}
