/* Tells from a client's first bytes which protocol it speaks, as far as the gateway needs to know.
 */
#pragma once

#include "base/buffer.h"

enum opening {
    OPENING_UNDECIDED, /* More bytes will tell. These cannot name a host, so they may be sent on. */
    OPENING_TLS,
    OPENING_HTTP,
    OPENING_POSTGRES, /* PostgreSQL's request for encryption, after which TLS may begin. */
    OPENING_OTHER,
};

enum { POSTGRES_REQUEST_SIZE = 8 };

/* On the web's two ports, whatever is not TLS is held to be HTTP. */
enum opening opening_of(struct bytes first, int port);
