/* The open ports of sessions. A session's rows go when it ends. */
#pragma once

#include "base/buffer.h"
#include "base/codec.h"
#include "base/error.h"
#include "base/ids.h"

struct port_record {
    char session_id[ID_SIZE];
    int port;
    char digest[SHA256_HEX_SIZE], salt[33];
    int64_t key_serial;
    bool keeps_host;
    int64_t lease; /* The session is held under it. It is never read back. */
};

/* Adds it, in place of any other for that session and port. */
int store_ports_save(const struct port_record *record, struct error *err);
/* The next two return 1 if there was such a record, and else 0. */
int store_ports_remove(const char *session_id, int port, int64_t lease, struct error *err);
int store_ports_find(const char *digest, struct port_record *ret, struct error *err);
/* Appends the session's records to `out`, in the order of their ports. */
int store_ports_list(const char *session_id, struct buffer *out, struct error *err);
