/* All that a program can send: output, messages, tool calls, denials and DNS queries. */
#include <sys/param.h>

#include "base/text.h"
#include "base/wire.h"
#include "exec/channel.h"
#include "exec/denials.h"
#include "exec/streams.h"
#include "exec/tool_server.h"
#include "fuzz.h"
#include "sandbox/dns.h"

static void read_in_pieces(struct bytes input, size_t piece_size)
{
    json_auto_t *results = json_array();
    auto_channel struct channel channel = channel_to_interpreter(-1);
    channel.results = results;
    struct capture capture = {.limit = piece_size * 3};
    while (input.size) {
        struct bytes piece = {input.data, MIN(piece_size, input.size)};
        channel_receive(&channel, piece);
        must(utf8_is_valid(capture_add(&capture, piece)));
        input = bytes_after(input, piece.size);
    }
    (void)capture_end(&capture);
    must(utf8_is_valid(buffer_bytes(&capture.text)));
    must_be_sendable(results);
    must(channel.error.line >= 0);
    buffer_free(&capture.text);
    must(utf8_is_valid(buffer_bytes(&channel.traceback)));
    for (struct wire_reader answers = {buffer_bytes(&channel.outgoing)}; answers.rest.size;) {
        struct wire_reader fields = {wire_read(&answers)};
        const char *kind = wire_read_text(&fields);
        must(!strcmp(kind, "ok") || !strcmp(kind, "refused"));
        must(wire_read_integer(&fields) != 0);
    }
}

static void read_tool_message(struct bytes input)
{
    json_auto_t *definitions = json_pack("[{s:s}, {s:s}]", "name", "add", "name", "find");
    struct tool_message message;
    struct error err;
    if (tool_message_parse(definitions, input, &message, &err) < 0 || !message.is_call)
        return;
    json_auto_t *arguments = message.call.arguments;
    must(!strcmp(message.call.name, "add") || !strcmp(message.call.name, "find"));
    must(json_is_object(arguments));
    auto_buffer struct buffer text = {0};
    json_add_to(&text, arguments, JSON_EXACT);
    json_auto_t *shown = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    must(json_equal(shown, arguments));
}

FUZZ(input)
{
    read_tool_message(input);
    read_in_pieces(input, piece_size_for(input.size));

    struct denial denial = {0};
    memcpy(&denial, input.data, MIN(input.size, sizeof denial - 1));
    struct denials denials = {0};
    struct limits limits = limits_default();
    const struct counted_denial *added = denials_add(&denials, &denial, 1, &limits);
    must(!added || utf8_is_valid(bytes_of(added->target)));
    denials_free(&denials);

    auto_free unsigned char *packet = xcalloc(input.size, 1);
    memcpy(packet, input.data, input.size);
    struct dns_question question;
    must(dns_refuse(packet, input.size, &question) <= input.size);
}
