#include "api/compat/mcp/cancellation.h"

#include "api/compat/mcp/message.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "store/notifications.h"
#include "store/store.h"

#define TOPIC "mcp_cancelled"

enum { MAX_EARLY = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct active_call *calls;
/* The latest cancellations that found no call are kept, since they may have overtaken it. */
static char early[MAX_EARLY][SHA256_HEX_SIZE];
static size_t early_count;

static void make_key(const struct request *request, const json_t *id, char key[SHA256_HEX_SIZE])
{
    const char *client = request_header(request, CLIENT_HEADER);
    auto_buffer struct buffer text = {0};
    json_add_to(&text, id, JSON_ENCODE_ANY);
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(request->caller.owner));
    fingerprint_add(&fingerprint, bytes_of(client ? client : ""));
    fingerprint_add(&fingerprint, buffer_bytes(&text));
    fingerprint_end(&fingerprint, key);
}

void calls_add(struct active_call *call, const json_t *id)
{
    make_key(call->request, id, call->key);
    LOCK(&lock);
    for (size_t i = 0; i < MAX_EARLY; i++) {
        if (strcmp(early[i], call->key) != 0)
            continue;
        call->is_cancelled = true;
        early[i][0] = '\0';
    }
    call->next = calls;
    calls = call;
}

void calls_remove(struct active_call *call)
{
    if (!call->key[0])
        return;
    LOCK(&lock);
    struct active_call **link = &calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
}

static void cancel_here(const char *key, bool names_client)
{
    LOCK(&lock);
    struct active_call *found = NULL;
    for (struct active_call *call = calls; call; call = call->next) {
        if (strcmp(call->key, key) != 0)
            continue;
        /* Two clients without a session id have used this id, and either could be meant. */
        if (found)
            return;
        found = call;
    }
    /* Without a session id, an early cancellation could hit the next call of another client. */
    if (found)
        found->is_cancelled = true;
    else if (names_client)
        memcpy(early[early_count++ % MAX_EARLY], key, SHA256_HEX_SIZE);
}

static void on_cancelled(const char *key)
{
    if (key && strlen(key) == SHA256_HEX_SIZE - 1)
        cancel_here(key, true);
}

__attribute__((constructor)) static void subscribe(void)
{
    static struct subscription subscription = {TOPIC, on_cancelled};
    notifications_subscribe(&subscription);
}

void calls_cancel(const struct request *request, const json_t *id)
{
    char key[SHA256_HEX_SIZE];
    make_key(request, id, key);
    bool names_client = request_header(request, CLIENT_HEADER);
    /* Another replica may have a call with the same id, which could be the one meant. */
    if (store_is_shared() && !names_client)
        return;
    cancel_here(key, names_client);
    struct error err;
    if (notifications_send(TOPIC, key, &err) < 0)
        log_warning("Cannot tell the other replicas of a cancelled MCP call: %s", err.message);
}
