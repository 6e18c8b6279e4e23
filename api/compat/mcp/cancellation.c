#include "api/compat/mcp/cancellation.h"

#include <sys/queue.h>

#include "api/compat/mcp/message.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/store.h"

#define TOPIC_CANCELLED "mcp_cancelled"
#define TOPIC_CANCELLED_UNNAMED "mcp_cancelled_unnamed"
#define TOPIC_ASKED "mcp_calls_asked"
#define TOPIC_COUNTED "mcp_calls_counted"

enum { MAX_EARLY = 256, CENSUS_DIGITS = 16, CENSUS_MS = 5000 };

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

/* Across replicas
 *
 * A cancellation without a session id is carried out only if one call in the whole service has its
 * id. So the replica that gets it first has every replica count its own. */

struct census {
    char id[CENSUS_DIGITS + 1];
    size_t replies;
    int64_t matches;
    LIST_ENTRY(census) in_progress;
};

static LIST_HEAD(, census) censuses;
static pthread_cond_t replied = PTHREAD_COND_INITIALIZER;

static bool is_key(const char *text)
{
    return text && strlen(text) == SHA256_HEX_SIZE - 1;
}

static void on_cancelled(const char *key)
{
    if (is_key(key))
        cancel_here(key, true);
}

static void on_cancelled_unnamed(const char *key)
{
    if (is_key(key))
        cancel_here(key, false);
}

/* The question is a census's id and a key, and the reply is that id and a count. */
static void on_asked(const char *question)
{
    if (!question || strlen(question) < CENSUS_DIGITS)
        return;
    size_t count = 0;
    {
        LOCK(&lock);
        for (const struct active_call *call = calls; call; call = call->next)
            count += !strcmp(call->key, question + CENSUS_DIGITS);
    }
    auto_free char *reply = xformat("%.*s%zu", CENSUS_DIGITS, question, count);
    notifications_send_later(TOPIC_COUNTED, reply);
}

static void on_counted(const char *reply)
{
    LOCK(&lock);
    for (struct census *one = LIST_FIRST(&censuses); reply && one;
         one = LIST_NEXT(one, in_progress)) {
        if (!bytes_start_with(bytes_of(reply), one->id))
            continue;
        one->replies++;
        one->matches += strtoll(reply + CENSUS_DIGITS, NULL, 10);
        (void)pthread_cond_broadcast(&replied);
    }
}

__attribute__((constructor)) static void subscribe(void)
{
    static struct subscription subscriptions[] = {{TOPIC_CANCELLED, on_cancelled},
                                                  {TOPIC_CANCELLED_UNNAMED, on_cancelled_unnamed},
                                                  {TOPIC_ASKED, on_asked},
                                                  {TOPIC_COUNTED, on_counted}};
    for (size_t i = 0; i < COUNT_OF(subscriptions); i++)
        notifications_subscribe(&subscriptions[i]);
}

static int count_live_replicas(struct error *err)
{
    json_auto_t *nodes = NULL;
    int r = nodes_list(&nodes, err), count = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        count += strcmp(json_text_member(json_array_get(nodes, i), "status"), "down") != 0;
    return r < 0 ? r : count;
}

/* Returns 1 if exactly one call has this key, and 0 if none or several do. */
static int is_unique(const char *key, struct error *err)
{
    int replicas = count_live_replicas(err);
    if (replicas < 0)
        return replicas;
    struct census census = {0};
    random_hex(census.id, CENSUS_DIGITS);
    {
        LOCK(&lock);
        LIST_INSERT_HEAD(&censuses, &census, in_progress);
    }
    auto_free char *question = xformat("%s%s", census.id, key);
    int r = notifications_send(TOPIC_ASKED, question, err);
    int64_t deadline = deadline_in_ms(CENSUS_MS);
    LOCK(&lock);
    while (r >= 0 && census.replies < (size_t)replicas)
        if (!wait_until(&replied, &lock, deadline))
            r = fail(err, ETIMEDOUT, "a replica did not say whether it has the call");
    LIST_REMOVE(&census, in_progress);
    return r < 0 ? r : census.matches == 1;
}

static int cancel_anywhere(const char *key, bool names_client, struct error *err)
{
    if (names_client || !store_is_shared()) {
        cancel_here(key, names_client);
        return notifications_send(TOPIC_CANCELLED, key, err);
    }
    int r = is_unique(key, err);
    return r <= 0 ? r : notifications_send(TOPIC_CANCELLED_UNNAMED, key, err);
}

void calls_cancel(const struct request *request, const json_t *id)
{
    char key[SHA256_HEX_SIZE];
    make_key(request, id, key);
    struct error err;
    if (cancel_anywhere(key, request_header(request, CLIENT_HEADER), &err) < 0)
        log_warning("Cannot tell the other replicas of a cancelled MCP call: %s", err.message);
}
