/* The channel carries messages between the service and a running program, beside its standard
 * streams. The program can forge whatever it sends, so none of that is trusted.
 *
 * It is a Unix stream socket. A session's interpreter is started with one. Any other program
 * connects to the abstract socket REPORT_SOCKET when it has something to say, so a run that says
 * nothing pays nothing. Such connections are served one at a time, in order of arrival.
 *
 * A field is a 32-bit length in the host's byte order, that many bytes, and a NUL (base/wire.h).
 * Numbers are decimal text. A message, in either direction, is one field of at most
 * CHANNEL_MAX_BYTES, whose bytes are the fields KIND, ID and whatever the kind takes. An ID other
 * than 0 asks for an answer, which repeats the ID.
 *
 * From the program:
 *   "result"   (MEDIA_TYPE CONTENT)...      A rich value. Images and PDF are raw bytes.
 *   "clear"                                 Takes back the results that it has sent so far.
 *   "error"    TYPE MESSAGE LINE TRACEBACK  The uncaught exception. LINE is 0 if it is unknown.
 *                                           The service puts TRACEBACK at the end of stderr, so a
 *                                           program that prints its own leaves the field empty.
 *   "started"                               A new Python is ready for its first call.
 *   "names"    NAME...                      Node's variables, whenever a call has changed the list.
 *   "done"     EXIT_CODE                    The end of a call. Only an interpreter may send it.
 *
 * From the service:
 *   "call"     CODE MARK COUNT ARGUMENT... ASSIGNMENT...
 *                                           A session's call, with COUNT arguments and its
 *                                           variables. MARK, unless empty, is a media type to add
 *                                           to the result of the last expression. The call's stdin,
 *                                           stdout and stderr are attached to the first byte.
 *   "typescript" ...                        The same, for Node, with code in TypeScript.
 *   "save", "save_each", "load"             These are for Python: see sessions/variables.c.
 *   "ok"                                    The answer to a message that was accepted.
 *   "refused"  REASON                       The answer to any other, such as an unknown one.
 *
 * The service never waits for a program to read. It keeps what it could not send, and reads no more
 * until that has gone, so a program that never reads holds up only itself. */
#pragma once

#include <poll.h>

#include "base/wire.h"
#include "exec/outcome.h"
#include "sandbox/protocol.h"

enum { CHANNEL_MAX_BYTES = 16 << 20 };
enum { VARIABLE_NAMES_MAX = 1000, VARIABLE_NAME_MAX_BYTES = 200 };
enum { RESULTS_MAX = 100, RESULTS_MAX_BYTES = 16 << 20, RESULT_MAX_FORMS = 16 };

/* This is the service's end, for the length of one run or call. */
struct channel {
    int socket;          /* It is -1 while no program is connected. */
    int listener;        /* It is -1 for an interpreter. */
    bool is_interpreter; /* The socket is then borrowed, and outlasts the channel. */
    bool is_starting;    /* A "started" is still to come, and the call's time begins with it. */
    /* If this media type is set, an error's message that has to be shortened is also kept whole, as
     * a last result. Results are stored apart from the job's row, so they can be large. */
    const char *whole_message_type;
    int reads;
    struct buffer incoming, outgoing;
    size_t bytes_to_skip;          /* This much is still to come of a message that is too large. */
    struct output_offsets printed; /* Whoever reads the output keeps this up to date. */

    /* The rest is what the program has said. */
    json_t *results; /* This is a borrowed array, which results are appended to. */
    size_t result_bytes, results_dropped;
    /* For each result that came before any "clear", this has `printed` as it was then. */
    struct buffer result_offsets;
    bool was_cleared;
    json_t *names; /* It is NULL unless the interpreter has sent them. */
    struct run_error error;
    struct buffer traceback, whole_message;
    bool is_done;
    int exit_code;
};

/* Both borrow a non-blocking descriptor. */
struct channel channel_to_interpreter(int socket);
struct channel channel_from_listener(int listener);
void channel_close(struct channel *channel);
#define auto_channel __attribute__((cleanup(channel_close)))

/* Sends a message without blocking. `fields` come from wire_add(), and `fds` may be NULL. Returns
 * -EMSGSIZE if it is too large, and another negative errno if the program is not listening. */
int channel_send(struct channel *channel, const char *kind, int64_t id, struct bytes fields,
                 const struct fds *fds);

/* Makes an array of the names of variables that an interpreter has sent, within bounds. */
json_t *read_variable_names(struct wire_reader *fields);

/* Says what to poll for before channel_serve() is called again. */
struct pollfd channel_event(const struct channel *channel);
/* Accepts, writes or reads once, without blocking. Returns false if nothing could be done. */
bool channel_serve(struct channel *channel);
/* Handles the messages that these bytes complete. channel_serve() calls it with what it reads. */
void channel_receive(struct channel *channel, struct bytes received);
