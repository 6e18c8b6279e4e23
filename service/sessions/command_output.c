#include "sessions/command_output.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "sessions/session.h"

enum {
    MAX_CHUNK_BYTES = 32 << 10,
    CHUNK_OVERHEAD_BYTES = 128,
    /* A command may keep this much, whatever the session's other commands keep. */
    GUARANTEED_BYTES = 128 << 10,
};

/* The last chunk grows while the same stream goes on. */
struct chunk {
    struct chunk *next;
    enum stream stream;
    int64_t offset; /* Both streams together had printed this much before it. */
    struct buffer data;
};

struct output_reader {
    struct command_output *output;
    LIST_ENTRY(output_reader) in_output;
    struct chunk *chunk; /* It is the one that was last read from, or NULL before the first. */
    int64_t offset, missed;
};

struct command_output {
    struct session *session;
    pthread_mutex_t lock;
    pthread_cond_t grew;
    struct chunk *first, *last;
    int64_t size, kept_bytes;
    LIST_HEAD(, output_reader) readers;
    bool is_closed;
};

struct command_output *command_output_new(struct session *session)
{
    struct command_output *output = NEW(struct command_output);
    output->session = session_retain(session);
    (void)pthread_mutex_init(&output->lock, NULL);
    (void)pthread_cond_init(&output->grew, NULL);
    return output;
}

static void count(struct command_output *output, int64_t bytes)
{
    output->kept_bytes += bytes;
    output->session->kept_output_bytes += bytes;
    budget_take(&memory_budget, bytes);
}

static int64_t end_of(const struct chunk *chunk)
{
    return chunk->offset + (int64_t)chunk->data.size;
}

static void forget_first(struct command_output *output)
{
    struct chunk *chunk = output->first;
    output->first = chunk->next;
    count(output, -(int64_t)chunk->data.size - CHUNK_OVERHEAD_BYTES);
    buffer_free(&chunk->data);
    free(chunk);
}

static void output_free(struct command_output *output)
{
    while (output->first)
        forget_first(output);
    session_release(output->session);
    (void)pthread_cond_destroy(&output->grew);
    (void)pthread_mutex_destroy(&output->lock);
    free(output);
}

static bool keeps_too_much(const struct command_output *output)
{
    const struct session *session = output->session;
    return output->kept_bytes > GUARANTEED_BYTES && output->first && output->first->next &&
           session->kept_output_bytes > session->limits.of[LIMIT_OUTPUT_BYTES];
}

static bool needs_first(const struct output_reader *reader)
{
    return reader->offset < end_of(reader->output->first);
}

/* Returns false if a reader is in the way. */
static bool make_room(struct command_output *output)
{
    for (; keeps_too_much(output); forget_first(output)) {
        struct output_reader *reader;
        LIST_FOREACH(reader, &output->readers, in_output)
        {
            if (needs_first(reader))
                return false;
            if (reader->chunk == output->first)
                reader->chunk = NULL;
        }
    }
    return true;
}

void command_output_add(struct command_output *output, enum stream stream, struct bytes data)
{
    LOCK(&output->lock);
    struct chunk *last = output->last;
    if (!last || last->stream != stream || last->data.size + data.size > MAX_CHUNK_BYTES) {
        output->last = NEW(struct chunk);
        *output->last = (struct chunk){.stream = stream, .offset = output->size};
        *(last ? &last->next : &output->first) = output->last;
        count(output, CHUNK_OVERHEAD_BYTES);
    }
    buffer_add(&output->last->data, data.data, data.size);
    output->size += (int64_t)data.size;
    count(output, (int64_t)data.size);
    (void)pthread_cond_broadcast(&output->grew);
}

bool command_output_is_full(struct command_output *output)
{
    LOCK(&output->lock);
    return !make_room(output);
}

/* Takes a reader away, or with NULL the command. Returns true if that was the last of them. */
static bool leave(struct command_output *output, struct output_reader *reader)
{
    LOCK(&output->lock);
    if (reader)
        LIST_REMOVE(reader, in_output);
    else
        output->is_closed = true;
    (void)pthread_cond_broadcast(&output->grew);
    return output->is_closed && LIST_EMPTY(&output->readers);
}

void command_output_close(struct command_output *output)
{
    if (leave(output, NULL))
        output_free(output);
}

struct output_reader *output_reader_open(struct command_output *output)
{
    struct output_reader *reader = NEW(struct output_reader);
    LOCK(&output->lock);
    reader->output = output;
    reader->offset = reader->missed = output->first ? output->first->offset : 0;
    LIST_INSERT_HEAD(&output->readers, reader, in_output);
    return reader;
}

void output_reader_close(struct output_reader *reader)
{
    if (reader && leave(reader->output, reader))
        output_free(reader->output);
    free(reader);
}

int64_t output_reader_missed(const struct output_reader *reader)
{
    return reader->missed;
}

bool output_reader_holds_up_command(struct output_reader *reader)
{
    struct command_output *output = reader->output;
    LOCK(&output->lock);
    return !output->is_closed && !make_room(output) && needs_first(reader);
}

enum output_result output_reader_next(struct output_reader *reader, int64_t deadline,
                                      enum stream *ret_stream, struct buffer *out)
{
    struct command_output *output = reader->output;
    LOCK(&output->lock);
    while (reader->offset == output->size) {
        if (output->is_closed)
            return OUTPUT_ENDED;
        if (!wait_until(&output->grew, &output->lock, deadline))
            return OUTPUT_NONE_YET;
    }
    struct chunk *chunk = reader->chunk ? reader->chunk : output->first;
    if (reader->offset == end_of(chunk))
        chunk = chunk->next;
    struct bytes rest =
        bytes_after(buffer_bytes(&chunk->data), (size_t)(reader->offset - chunk->offset));
    buffer_add(out, rest.data, rest.size);
    *ret_stream = chunk->stream;
    reader->chunk = chunk;
    reader->offset = end_of(chunk);
    return OUTPUT_READY;
}
