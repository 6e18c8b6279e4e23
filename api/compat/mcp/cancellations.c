#include "api/compat/mcp/cancellations.h"

#include "base/cleanup.h"
#include "base/json.h"

enum { MOST_EARLY = 256 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct cancellable *calls;
/* The latest cancellations that found no request: they may have overtaken it. */
static char early[MOST_EARLY][SHA256_HEX_SIZE];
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

void cancellable_begin(struct cancellable *call, const struct request *request, const json_t *id)
{
    make_key(request, id, call->key);
    LOCK(&lock);
    for (size_t i = 0; i < MOST_EARLY; i++) {
        if (strcmp(early[i], call->key) != 0)
            continue;
        call->is_cancelled = true;
        early[i][0] = '\0';
    }
    call->next = calls;
    calls = call;
}

void cancellable_end(struct cancellable *call)
{
    if (!call->key[0])
        return;
    LOCK(&lock);
    struct cancellable **link = &calls;
    while (*link != call)
        link = &(*link)->next;
    *link = call->next;
}

void cancellation_deliver(const struct request *request, const json_t *id)
{
    char key[SHA256_HEX_SIZE];
    make_key(request, id, key);
    LOCK(&lock);
    struct cancellable *found = NULL;
    for (struct cancellable *call = calls; call; call = call->next) {
        if (strcmp(call->key, key) != 0)
            continue;
        if (found) /* of two clients that have no label, and it could mean either */
            return;
        found = call;
    }
    if (found)
        found->is_cancelled = true;
    else if (request_header(request, CLIENT_HEADER)) /* or the id could be another's next */
        memcpy(early[early_count++ % MOST_EARLY], key, sizeof key);
}
