/* What the service and the answer parser share. They talk over SOCK_SEQPACKET pairs:
 *
 *   socket    to the parser                                 to the service
 *   control   a byte, with a server's socket and a link     READY or FAILED, as a struct message
 *   link      nothing                                       HEAD, any number of BODY, then END
 *
 * BROKEN may come in place of any of those three. The parser exits when the control socket closes,
 * and a fork of it when its link does. It reads hostile bytes, so the service trusts nothing that
 * comes from it. */
#pragma once

#define ANSWER_PARSER_COMMAND "answer-parser"

enum { PARSER_CONTROL_FD = 3, PARSER_SETTINGS_FD = 4 };
enum parser_fd { PARSER_SERVER, PARSER_LINK, PARSER_FD_COUNT };

enum { ANSWER_HEAD_MAX_BYTES = 16 << 10, ANSWER_PACKET_BYTES = 64 << 10 };

/* This is the first byte of a packet on a link. */
enum answer_packet {
    PACKET_HEAD, /* The status and the list of headers follow, as in base/wire.h. */
    PACKET_BODY,
    PACKET_END,
    PACKET_BROKEN, /* A byte of enum answer_fault follows. */
};

enum answer_fault { FAULT_NOT_HTTP, FAULT_NO_ANSWER, FAULT_LONG_HEAD, FAULT_COUNT };

int answer_parser_main(void);
