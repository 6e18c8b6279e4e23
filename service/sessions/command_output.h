/* What a command prints, byte for byte and in order, for any number of readers.
 *
 * It is kept from its start for as long as the session's commands together keep no more than the
 * session's output_bytes. Past that the oldest part is forgotten, but only once every reader has
 * had it. Until then the output is full, and the command has to wait. */
#pragma once

#include "exec/outcome.h"
#include "sessions/sessions.h"

struct command_output;

struct command_output *command_output_new(struct session *session);
void command_output_add(struct command_output *output, enum stream stream, struct bytes data);
bool command_output_is_full(struct command_output *output);
/* Nothing more will be added. This also gives up the reference of command_output_new(). */
void command_output_close(struct command_output *output);

struct output_reader;

/* It starts at the oldest byte that is kept. */
struct output_reader *output_reader_open(struct command_output *output);
/* NULL is fine. */
void output_reader_close(struct output_reader *reader);
/* Returns how many bytes had been forgotten when it was opened. */
int64_t output_reader_missed(const struct output_reader *reader);
/* Whether the command cannot print any more until this reader has read. */
bool output_reader_holds_up_command(struct output_reader *reader);

enum output_result { OUTPUT_NONE_YET, OUTPUT_READY, OUTPUT_ENDED };
/* Waits until `deadline` for the next bytes of one stream, and appends them to `out`. */
enum output_result output_reader_next(struct output_reader *reader, int64_t deadline,
                                      enum stream *ret_stream, struct buffer *out);
