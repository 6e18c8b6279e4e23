/* A session's open ports. Each has a label, which is the secret part of its URL's host name. It
 * lasts until the port is closed, the session ends, or the key that opened it is revoked. None of
 * this resumes a paused session. */
#pragma once

#include "base/ids.h"
#include "sessions/sessions.h"

enum { MAX_OPEN_PORTS = 64 };

struct open_port {
    int port;
    bool keeps_host; /* Its server is given the visitor's Host, in place of localhost. */
    char label[ID_SIZE];
    struct caller opener;
};

struct open_ports {
    struct open_port of[MAX_OPEN_PORTS];
    size_t count;
};

/* A port that is open already keeps its label. */
int session_open_port(struct session *session, const struct caller *caller, int port,
                      bool keeps_host, struct open_port *ret, struct error *err);
int session_list_ports(struct session *session, struct open_ports *ret, struct error *err);
int session_close_port(struct session *session, int port, struct error *err);

/* Whatever is wrong with a label, the refusal is the same ERROR_NOT_FOUND. */
int ports_find(const char *label, struct session **ret_session, struct open_port *ret,
               struct error *err);
/* Counts the ports that have been closed, so that a connection knows when to look its own up again.
 */
int64_t ports_closed_count(void);
