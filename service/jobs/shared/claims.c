/* A replica claims a job only once it has a worker and the memory for it. It surveys the shared
 * queue, and gives its scheduler tickets: stand-ins for the jobs of each key that wait there. They
 * take turns with the replica's own jobs, and one that is picked is redeemed for that key's next
 * job. So every replica shares itself equally between the keys, and none hoards. */
#include "jobs/shared/claims.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "environments/environments.h"
#include "jobs/history/restore.h"
#include "jobs/locate.h"
#include "jobs/shared/upkeep.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/store.h"

enum { SURVEY_MS = 1000, MAX_TICKETS_PER_OFFER = 16, CACHED_BATCHES = 8 };
/* A replica lets this long pass after a notification, and a millisecond more for each slot below
 * its own. Those that come later then mostly find the job taken, at the cost of one read. */
enum { MIN_SURVEY_DELAY_MS = 10, SURVEY_DELAY_STEPS = 32 };

static int64_t survey(bool was_woken);
static int64_t delay_survey(bool was_woken);
static struct periodic_task surveyor = PERIODIC_TASK("job-survey", survey, 0);
static struct periodic_task delayer = PERIODIC_TASK("job-notified", delay_survey, 0);

static claims_offer_handler *on_offers;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *unready_since; /* now_us(), by the name of an environment */
static struct batch_defaults *cached[CACHED_BATCHES];
static size_t next_cached;

static int64_t read_depth(__attribute__((unused)) int series)
{
    static _Atomic int64_t last;
    int64_t count = 0;
    struct error ignored;
    if (store_is_shared() && nodes_lease_state() == LEASE_HELD &&
        store_queue_count_claimable(&count, &ignored) >= 0)
        last = count;
    return last;
}

METRIC(shared_depth, .name = "cordon_shared_queue_jobs", .type = METRIC_GAUGE, .read = read_depth,
       .help = "Jobs in the queue that replicas share, which wait only for a replica.");

/* After twice the time that a build may take, a replica claims an environment's jobs and refuses
 * them, so that one which no replica can build holds up no job for ever. */
static bool is_worth_awaiting(int64_t unready_at)
{
    return (now_us() - unready_at) / 1000 < 2 * config.build_timeout_ms;
}

/* Returns the environments whose jobs are left in the queue while this replica builds them. */
static json_t *awaited_environments(void)
{
    auto_strings struct strings unready = {0};
    environments_list_unready(&unready);
    json_t *awaited = json_array(), *since = json_object();
    LOCK(&lock);
    for (size_t i = 0; i < unready.count; i++) {
        const json_t *known = json_object_get(unready_since, unready.items[i]);
        int64_t first_seen = known ? json_integer_value(known) : now_us();
        (void)json_object_set_new(since, unready.items[i], json_integer(first_seen));
        if (is_worth_awaiting(first_seen))
            (void)json_array_append_new(awaited, json_string(unready.items[i]));
    }
    json_decref(unready_since);
    unready_since = since;
    return awaited;
}

/* A batch's defaults can be large, so they are kept for its next jobs. */

static struct batch_defaults *find_cached(int64_t batch)
{
    LOCK(&lock);
    for (size_t i = 0; i < CACHED_BATCHES; i++)
        if (cached[i] && cached[i]->number == batch)
            return batch_defaults_retain(cached[i]);
    return NULL;
}

static int open_defaults(int64_t batch, struct batch_defaults **ret, struct error *err)
{
    if ((*ret = find_cached(batch)))
        return 0;
    int r = restore_defaults(batch, ret, err);
    if (r < 0)
        return r;
    LOCK(&lock);
    size_t place = next_cached++ % CACHED_BATCHES;
    batch_defaults_release(cached[place]);
    cached[place] = batch_defaults_retain(*ret);
    return 0;
}

static void clear_cache(void)
{
    LOCK(&lock);
    for (size_t i = 0; i < CACHED_BATCHES; i++)
        batch_defaults_release(TAKE(cached[i]));
}

/* Surveying */

static int64_t survey(__attribute__((unused)) bool was_woken)
{
    json_auto_t *awaited = awaited_environments();
    auto_buffer struct buffer found = {0};
    struct error err;
    if (nodes_lease_state() == LEASE_HELD &&
        store_queue_survey(nodes_lease().id, awaited, MAX_TICKETS_PER_OFFER, &found, &err) < 0 &&
        err.kind != ERROR_UNAVAILABLE)
        log_error("cannot survey the shared queue: %s", err.message);

    struct queue_offer *offers = (void *)found.data;
    size_t count = found.size / sizeof *offers;
    if (!count)
        clear_cache();
    on_offers(offers, count);
    return deadline_in_ms(SURVEY_MS);
}

static int64_t delay_survey(bool was_woken)
{
    if (was_woken) {
        sleep_us(1000L * (MIN_SURVEY_DELAY_MS + nodes_lease().slot % SURVEY_DELAY_STEPS));
        claims_survey_now();
    }
    return NEVER;
}

void claims_survey_now(void)
{
    periodic_task_wake(&surveyor);
}

void claims_survey_soon(void)
{
    periodic_task_wake(&delayer);
}

static void on_notified(const char *node)
{
    if (!node || strcmp(node, config.node) != 0)
        claims_survey_soon();
}

static struct subscription subscription = {QUEUE_TOPIC, on_notified};

/* Redeeming */

/* The database is asked, since this replica may not have heard of a new version yet. */
static int check_built(const char *environment, struct error *err)
{
    int r = environments_has_copy(environment, err);
    if (r != 0)
        return r < 0 ? r : 0;
    LOCK(&lock);
    const json_t *since = json_object_get(unready_since, environment);
    if (since && !is_worth_awaiting(json_integer_value(since)))
        return refuse(err, ERROR_CONFLICT, "the environment \"%s\" could not be built",
                      environment);
    return refuse(err, ERROR_UNAVAILABLE, "its environment has just been replaced");
}

/* The limits that a request leaves out are the defaults of the replica that accepted it. */
static int check_ceilings(const struct limits *limits, struct error *err)
{
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        int64_t ceiling = config.max_limits.of[limit];
        if (limits->of[limit] ? limits->of[limit] > ceiling : ceiling < limit_range(limit).max)
            return refuse(err, ERROR_INVALID_REQUEST,
                          "limits.%s is above the ceiling of %" PRId64 " (--max-limit)",
                          limit_names[limit], ceiling);
    }
    return 0;
}

static int load(int64_t number, struct job **ret, struct error *err)
{
    auto_stored_job struct stored_job stored = {0};
    auto_defaults struct batch_defaults *defaults = NULL;
    auto_job struct job *job = NULL;
    int r = store_job_read(number, &stored, err);
    if (r >= 0 && stored.batch)
        r = open_defaults(stored.batch, &defaults, err);
    if (r >= 0)
        r = restore_as_queued(number, &stored, defaults, &job, err);
    if (r >= 0)
        r = check_ceilings(&job->limits, err);
    if (r >= 0 && job->environment)
        r = check_built(json_string_value(job->environment), err);
    if (r >= 0)
        *ret = TAKE(job);
    return r;
}

/* Languages, ceilings and allowed hosts can differ between replicas, but the same environments and
 * secrets exist on all. The field "secrets.NAME" is about a secret's hosts. */
static void give_back(int64_t number, int64_t lease, const struct error *why)
{
    bool is_refusal = why->kind != ERROR_UNAVAILABLE;
    bool is_shared = !strcmp(why->field, "environment") || !strcmp(why->field, "secrets");
    const struct queue_release release = {number, lease, NULL, is_refusal ? why->message : NULL,
                                          is_refusal && is_shared};
    upkeep_release(&release, 1);
}

struct job *claims_redeem(const struct job *ticket)
{
    struct queue_offer offer = {.is_bulk = ticket->is_bulk,
                                .memory = ticket->needs[RESOURCE_MEMORY],
                                .descriptors = ticket->needs[RESOURCE_DESCRIPTORS]};
    (void)snprintf(offer.owner, sizeof offer.owner, "%s", ticket->caller.owner);
    json_auto_t *awaited = awaited_environments();
    json_auto_t *verdict = NULL;
    int64_t lease = nodes_lease().id, number = 0;
    struct error err;
    if (nodes_check_lease(&err) < 0)
        return NULL;

    auto_intake struct intake intake = upkeep_begin_intake();
    int r = store_queue_claim(lease, awaited, &offer, &number, &verdict, &err);
    intake.has_failed = r < 0;
    if (r < 0 && err.kind != ERROR_UNAVAILABLE)
        log_error("cannot claim a job: %s", err.message);
    if (r <= 0)
        return NULL;
    struct job *job = NULL;
    if (load(number, &job, &err) < 0) {
        give_back(number, lease, &err);
        return NULL;
    }
    job->lease = lease;
    job->is_claimed = true;
    job->verdict = TAKE(verdict);
    registry_add(job);
    return job;
}

static int publish_languages(struct error *err)
{
    json_auto_t *names = json_object();
    for (const struct language *each = languages_first(); each; each = each->next) {
        if (!language_is_installed(each))
            continue;
        (void)json_object_set_new(names, each->name, json_true());
        for (size_t i = 0; i < each->aliases.count; i++)
            (void)json_object_set_new(names, each->aliases.items[i], json_true());
        const char *protocol;
        json_t *name;
        json_object_foreach((json_t *)each->protocols, protocol, name)
        {
            language_names_add(names, protocol, json_string_value(name));
        }
    }
    return store_queue_save_languages(names, err);
}

int claims_start(claims_offer_handler *handler, struct error *err)
{
    on_offers = handler;
    notifications_subscribe(&subscription);
    environments_watch(claims_survey_now);
    int r = publish_languages(err);
    if (r >= 0)
        r = periodic_task_start(&delayer, err);
    return r < 0 ? r : periodic_task_start(&surveyor, err);
}

void claims_stop(void)
{
    environments_watch(NULL);
    notifications_unsubscribe(&subscription);
    periodic_task_stop(&delayer);
    periodic_task_stop(&surveyor);
    clear_cache();
    json_decref(TAKE(unready_since));
}
