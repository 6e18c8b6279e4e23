#include "api/http/replicas/marks.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "nodes/nodes.h"
#include "store/seal.h"

/* Tickets */

/* A ticket lapses once this many later ones have been given out. Its holder then greets again. */
enum { OPEN_TICKETS = 1 << 16 };

static _Atomic int64_t last_ticket, open_tickets[OPEN_TICKETS];

static int64_t issue_ticket(void)
{
    int64_t ticket = ++last_ticket;
    open_tickets[ticket % OPEN_TICKETS] = ticket;
    return ticket;
}

static bool take_ticket(int64_t ticket)
{
    return ticket > 0 &&
           atomic_compare_exchange_strong(&open_tickets[ticket % OPEN_TICKETS], &ticket, 0);
}

/* Sealed headers. Each is a JSON array, to which a later version may add. */

static char *seal_header(const char *label, json_t *fields)
{
    auto_free char *clear = json_dumps(fields, JSON_COMPACT);
    auto_buffer struct buffer sealed = {0};
    struct buffer text = {0};
    json_decref(fields);
    seal_bytes(&sealed, label, bytes_of(clear));
    base64_add(&text, buffer_bytes(&sealed));
    return buffer_take(&text);
}

/* Returns NULL if the text was not sealed under this label. */
static json_t *open_header(const char *label, const char *text)
{
    auto_buffer struct buffer sealed = {0};
    auto_buffer struct buffer clear = {0};
    struct error ignored;
    if (!text || !base64_parse(&sealed, bytes_of(text)) ||
        unseal_bytes(&clear, label, buffer_bytes(&sealed), &ignored) < 0)
        return NULL;
    return json_loadb(clear.data, clear.size, 0, NULL);
}

static char *mark_label(const char *method, const char *target)
{
    return xformat("forwarded request %s %s", method, target);
}

static char *receipt_label(const char *mark)
{
    return xformat("forwarded answer %s", mark);
}

/* Marks */

char *mark_make(const struct mark *mark, const char *method, const char *target)
{
    auto_free char *label = mark_label(method, target);
    return seal_header(label, json_pack("[I, I, I, s, b]", (json_int_t)mark->lease,
                                        (json_int_t)mark->ticket, (json_int_t)mark->waited_us,
                                        mark->client, mark->is_counted));
}

int mark_accept(struct request *request, struct error *err)
{
    const char *text = store_is_shared() ? request_header(request, MARK_HEADER) : NULL;
    if (!text)
        return 0;
    auto_free char *label = mark_label(request->method, request_target(request));
    json_auto_t *fields = open_header(label, text);
    json_int_t lease = 0, ticket = 0, waited_us = 0;
    const char *client = NULL;
    int is_counted = 0;
    if (json_unpack(fields, "[I, I, I, s, b]", &lease, &ticket, &waited_us, &client, &is_counted) <
        0)
        return refuse(err, ERROR_FORBIDDEN,
                      "Only a replica of this service may send the header " MARK_HEADER);
    request->mark.is_authentic = true;
    if (lease != nodes_lease().id || (ticket && !take_ticket(ticket)))
        return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL,
                         "This request was meant for another replica, or was already taken");
    if (!ticket)
        return 0;
    request->mark.is_forwarded = true;
    request->is_counted = is_counted;
    request->mark.waited_us = waited_us;
    (void)snprintf(request->mark.client, sizeof request->mark.client, "%s", client);
    return 0;
}

/* Receipts */

void receipt_add(struct request *request)
{
    if (!request->mark.is_authentic)
        return;
    bool is_misdirected = request->is_elsewhere || request->is_safe_to_repeat;
    auto_free char *label = receipt_label(request_header(request, MARK_HEADER));
    auto_free char *text = seal_header(label, json_pack("[I, b, b]", (json_int_t)issue_ticket(),
                                                        is_misdirected, request->may_stall));
    respond_header(request, RECEIPT_HEADER, text);
}

bool receipt_read(const char *text, const char *mark, struct receipt *ret)
{
    auto_free char *label = receipt_label(mark);
    json_auto_t *fields = open_header(label, text);
    json_int_t ticket = 0;
    int is_misdirected = 0, may_stall = 0;
    if (json_unpack(fields, "[I, b, b]", &ticket, &is_misdirected, &may_stall) < 0)
        return false;
    *ret = (struct receipt){ticket, is_misdirected, may_stall};
    return true;
}
