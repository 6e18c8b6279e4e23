#include "sessions/ports.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "keys/keys.h"
#include "sessions/claims.h"
#include "sessions/lifecycle.h"
#include "store/ports.h"

static _Atomic int64_t closed_count;

/* Returns the length of the node's name that a session's id begins with. A label begins with the
 * same, and so stays good when the session is imported into a shared database. */
static int node_prefix_size(const char *id)
{
    const char *kind = strstr(id, "ses_");
    if (kind)
        return kind == id ? 0 : (int)(kind - id) - 1;
    return (int)strlen(id) - LABEL_DIGITS;
}

/* It is cut from a token, so it also ends when CORDON_API_KEY gets another value. */
static void make_label(const struct session *session, const struct port_record *record,
                       char label[ID_SIZE])
{
    auto_free char *secret = xformat("%s port %s", session->secret, record->salt);
    auto_free char *token = keys_make_token(record->key_serial, secret);
    (void)snprintf(label, ID_SIZE, "%.*s%s", node_prefix_size(session->id), session->id,
                   token + strlen(token) - LABEL_DIGITS);
    for (char *letter = label; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
}

/* Returns false if the record's label no longer opens anything. */
static bool read_record(const struct session *session, const struct port_record *record,
                        struct open_port *ret)
{
    char digest[SHA256_HEX_SIZE];
    *ret = (struct open_port){record->port, record->keeps_host};
    make_label(session, record, ret->label);
    sha256_hex(bytes_of(ret->label), digest);
    return secrets_equal(digest, record->digest) &&
           keys_find_serial(record->key_serial, &ret->opener);
}

/* If `wanted` is the record of an open port, this fills in the rest of it. */
static int read_ports(struct session *session, struct open_ports *ret, struct port_record *wanted,
                      struct error *err)
{
    auto_buffer struct buffer rows = {0};
    int r = session_check(session, err);
    if (r >= 0)
        r = store_ports_list(session->id, &rows, err);
    const struct port_record *records = (const void *)rows.data;
    ret->count = 0;
    for (size_t i = 0; i < rows.size / sizeof *records && ret->count < MAX_OPEN_PORTS; i++) {
        if (!read_record(session, &records[i], &ret->of[ret->count]))
            continue;
        ret->count++;
        if (wanted && wanted->port == records[i].port)
            *wanted = records[i];
    }
    return r;
}

int session_list_ports(struct session *session, struct open_ports *ret, struct error *err)
{
    return read_ports(session, ret, NULL, err);
}

int session_open_port(struct session *session, const struct caller *caller, int port,
                      bool keeps_host, struct open_port *ret, struct error *err)
{
    /* Two requests for one port must get the same label. */
    CHANGE_SESSION(session, r, err);
    struct open_ports open;
    struct port_record record = {.port = port, .key_serial = caller->key_serial};
    if (r >= 0)
        r = read_ports(session, &open, &record, err);
    if (r < 0)
        return r;
    if (!*record.salt) {
        if (open.count == MAX_OPEN_PORTS)
            return refuse(err, ERROR_CONFLICT, "A session may have %d open ports; close one first.",
                          MAX_OPEN_PORTS);
        char label[ID_SIZE];
        memcpy(record.session_id, session->id, sizeof record.session_id);
        random_hex(record.salt, sizeof record.salt - 1);
        make_label(session, &record, label);
        sha256_hex(bytes_of(label), record.digest);
    }
    record.keeps_host = keeps_host;
    record.lease = session->lease;
    (void)read_record(session, &record, ret);
    r = store_ports_save(&record, err);
    return r < 0 ? r : session_touch(session, err);
}

int session_close_port(struct session *session, int port, struct error *err)
{
    CHANGE_SESSION(session, r, err);
    if (r >= 0)
        r = session_check(session, err);
    if (r >= 0)
        r = store_ports_remove(session->id, port, session->lease, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND, "Port %d of this session is not open.", port);
    closed_count++;
    return r;
}

int ports_find(const char *label, struct session **ret_session, struct open_port *ret,
               struct error *err)
{
    char digest[SHA256_HEX_SIZE];
    struct port_record record;
    auto_session struct session *session = NULL;
    sha256_hex(bytes_of(label), digest);
    int r = store_ports_find(digest, &record, err);
    if (r > 0)
        r = sessions_find_live(record.session_id, &session, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    if (!session || !read_record(session, &record, ret))
        return refuse(err, ERROR_NOT_FOUND,
                      "No port is open at this address. It may have been closed, or its session "
                      "may have ended.");
    *ret_session = TAKE(session);
    return 0;
}

int64_t ports_closed_count(void)
{
    return closed_count;
}
