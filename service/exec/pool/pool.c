/* One lock guards all pools, and is never held across a wait for another process. Each pool has a
 * thread while its template is wanted: it starts the template, and replaces it when it dies or
 * ages. Renewal matters because runs from one template share its hash seed and address layout. */
#include "exec/pool/pool.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "exec/pool/threads.h"
#include "sandbox/cpus.h"

enum { RENEW_AFTER_RUNS = 20000, RENEW_AFTER_MS = 3600000, IDLE_STOP_MS = 300000 };
enum { FIRST_RETRY_MS = 100, LAST_RETRY_MS = 60000 };

struct pool {
    struct pool_spec spec;
    char *name;
    struct pool *next;
    int wake_fd, stop_fd; /* These eventfds wake its thread. */
    bool has_thread, stopping;
    int being_made; /* This many sandboxes are on their way to `ready`. */

    struct template *template;
    int64_t started_at, used_at, runs;
    unsigned failures; /* This many starts of a template have failed. */
    struct error failure;

    struct ready_sandbox ready[POOL_MAX_SIZE];
    size_t ready_count;
    _Atomic bool is_starved; /* The last run found no sandbox ready, or a busy pool's last one. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct pool *pools;

static bool add_to_ready(struct pool *pool, const struct template *template,
                         const struct ready_sandbox *ready)
{
    LOCK(&lock);
    bool wanted = ready->sandbox && pool->template == template && !pool->stopping;
    if (wanted)
        pool->ready[pool->ready_count++] = *ready;
    return wanted;
}

static struct template *current_template(struct pool *pool)
{
    LOCK(&lock);
    return pool->template && !pool->stopping ? template_retain(pool->template) : NULL;
}

/* A failure is not reported here: the run that finds nothing ready meets it too, and reports it. */
static void create_ahead(struct pool *pool, struct template *template, struct ready_sandbox *ready)
{
    struct error ignored;
    enum pace pace = pool->is_starved ? PACE_URGENT : PACE_AHEAD;
    if (ready_sandbox_create(template, pool->spec.use, &config.default_limits, pace, ready,
                             &ignored) < 0)
        return;
    ready_sandbox_count_as_overhead(ready, ready->baseline.memory_bytes + pool->spec.started_bytes);
    if (pool->spec.start_ahead && pool->spec.start_ahead(ready, pool->spec.context, &ignored) < 0)
        ready_sandbox_destroy(ready);
}

static void refill_one(void *argument)
{
    struct pool *pool = argument;
    struct template *template = current_template(pool);
    struct ready_sandbox ready = {0};
    if (template)
        create_ahead(pool, template, &ready);
    bool kept = add_to_ready(pool, template, &ready);
    if (!kept)
        ready_sandbox_destroy(&ready);
    template_release(template);
    LOCK(&lock);
    pool->being_made--;
    (void)pthread_cond_broadcast(&changed);
}

static void refill_locked(struct pool *pool)
{
    while (pool->template && !pool->stopping &&
           pool->ready_count + (size_t)pool->being_made < pool->spec.size &&
           pool_threads_add(refill_one, pool))
        pool->being_made++;
}

/* Takes over `template`, which may be NULL. The old one ends with its last sandbox. */
static void replace_template(struct pool *pool, struct template *template)
{
    struct ready_sandbox discarded[POOL_MAX_SIZE];
    size_t discarded_count = 0;
    struct template *old = NULL;
    {
        LOCK(&lock);
        old = pool->template;
        discarded_count = pool->ready_count;
        memcpy(discarded, pool->ready, sizeof discarded);
        pool->template = template;
        pool->ready_count = 0;
        pool->runs = 0;
        pool->started_at = now_us();
        refill_locked(pool);
        (void)pthread_cond_broadcast(&changed);
    }
    while (discarded_count)
        ready_sandbox_destroy(&discarded[--discarded_count]);
    template_release(old);
}

static bool start_template(struct pool *pool)
{
    struct template *template = NULL;
    struct error err;
    if (template_start(&pool->spec.rootfs, pool->stop_fd, &template, &err) >= 0) {
        replace_template(pool, template);
        return true;
    }
    LOCK(&lock);
    if (!pool->stopping && pool->spec.is_warm)
        log_warning("cannot start the %s template, so its runs start cold: %s", pool->name,
                    err.message);
    pool->failure = err;
    pool->failures++;
    (void)pthread_cond_broadcast(&changed);
    return false;
}

static int64_t idle_deadline(struct pool *pool)
{
    LOCK(&lock);
    if (pool->stopping)
        return 0;
    return pool->spec.stops_when_idle ? pool->used_at + IDLE_STOP_MS * INT64_C(1000) : NEVER;
}

/* Waits for `wake_fd`, the template's death or `deadline`. Returns false once the template is no
 * longer wanted. */
static bool await_restart(struct pool *pool, int64_t deadline)
{
    int template_fd = pool->template ? template_death_fd(pool->template) : -1;
    struct pollfd events[] = {
        {template_fd, POLLRDHUP}, {pool->wake_fd, POLLIN}, {pool->stop_fd, POLLIN}};
    for (int ready = 0;;) {
        int64_t idle_at = idle_deadline(pool);
        if (idle_at <= now_us())
            return false;
        if (ready > 0 || deadline <= now_us())
            break;
        ready = poll(events, COUNT_OF(events), ms_until(MIN(deadline, idle_at)));
    }
    if (events[0].revents) {
        log_warning("the %s template died, and is being restarted", pool->name);
        replace_template(pool, NULL);
    }
    eventfd_t ignored = 0;
    (void)eventfd_read(pool->wake_fd, &ignored);
    return true;
}

static void *keep_template_running(void *argument)
{
    struct pool *pool = argument;
    for (int64_t retry_ms = FIRST_RETRY_MS;;) {
        bool started = start_template(pool);
        int64_t retry_at = deadline_in_ms(retry_ms);
        if (!await_restart(pool, started ? NEVER : retry_at))
            break;
        if (started) /* One that dies at once must not be restarted in a tight loop. */
            (void)await_fd(pool->stop_fd, POLLIN, retry_at);
        retry_ms = started ? FIRST_RETRY_MS : MIN(retry_ms * 2, LAST_RETRY_MS);
    }
    replace_template(pool, NULL);
    LOCK(&lock);
    pool->has_thread = false;
    (void)pthread_cond_broadcast(&changed);
    return NULL;
}

static void wake_locked(struct pool *pool)
{
    pool->used_at = now_us();
    if (pool->has_thread || pool->stopping)
        return;
    if (pool->wake_fd < 0)
        pool->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (pool->stop_fd < 0)
        pool->stop_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    int r = pool->wake_fd < 0 || pool->stop_fd < 0
                ? fail(&pool->failure, errno, "cannot make an event descriptor: %m")
                : thread_start("template", keep_template_running, pool, NULL, &pool->failure);
    pool->has_thread = r >= 0;
    pool->failures += r < 0;
}

void pool_wake(struct pool *pool)
{
    LOCK(&lock);
    wake_locked(pool);
}

struct pool *pool_create(struct pool_spec *spec)
{
    struct pool *pool = NEW(struct pool);
    *pool = (struct pool){*spec, xstrdup(spec->name), .wake_fd = -1, .stop_fd = -1};
    pool->spec.size = MIN(spec->size, POOL_MAX_SIZE);
    spec->rootfs = (struct rootfs_spec){0};
    LOCK(&lock);
    pool->next = pools;
    pools = pool;
    return pool;
}

static void stop(struct pool *pool)
{
    LOCK(&lock);
    pool->stopping = true;
    (void)eventfd_write(pool->stop_fd, 1);
    while (pool->has_thread || pool->being_made)
        (void)wait_until(&changed, &lock, NEVER);
    struct pool **link = &pools;
    while (*link != pool)
        link = &(*link)->next;
    *link = pool->next;
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    stop(pool);
    close_fd(&pool->wake_fd);
    close_fd(&pool->stop_fd);
    rootfs_spec_free(&pool->spec.rootfs);
    free(pool->name);
    free(pool);
}

static int await_template_locked(struct pool *pool, struct error *err)
{
    unsigned failures = pool->failures;
    for (wake_locked(pool); !pool->template || !template_is_alive(pool->template);
         wake_locked(pool)) {
        if (pool->spec.is_warm)
            return -EAGAIN;
        if (pool->failures != failures)
            return fail(err, EIO, "%s", pool->failure.message);
        if (failures && !pool->template) /* A run is waiting, so the next try is made at once. */
            (void)eventfd_write(pool->wake_fd, 1);
        (void)wait_until(&changed, &lock, NEVER);
    }
    return 0;
}

/* The newest is most likely to be in the processor's caches, but of prestarted processes the oldest
 * is most likely to have finished starting. */
static struct ready_sandbox take_ready_locked(struct pool *pool)
{
    size_t place = pool->spec.start_ahead ? 0 : pool->ready_count - 1;
    struct ready_sandbox ready = pool->ready[place];
    pool->ready_count--;
    memmove(&pool->ready[place], &pool->ready[place + 1],
            (pool->ready_count - place) * sizeof ready);
    return ready;
}

/* Gives a ready sandbox, or else the template to make one from. */
static int claim(struct pool *pool, bool can_be_ready, struct ready_sandbox *ret_taken,
                 struct template **ret_template, struct error *err)
{
    LOCK(&lock);
    int r = await_template_locked(pool, err);
    if (r < 0)
        return r;
    pool->is_starved = pool->ready_count <= (pool->spec.size > 2);
    if (pool->ready_count && can_be_ready)
        *ret_taken = take_ready_locked(pool);
    else
        *ret_template = template_retain(pool->template);
    refill_locked(pool);

    bool is_old = now_us() - pool->started_at > RENEW_AFTER_MS * INT64_C(1000);
    if (++pool->runs == RENEW_AFTER_RUNS || (is_old && pool->runs < RENEW_AFTER_RUNS)) {
        pool->runs = RENEW_AFTER_RUNS;
        (void)eventfd_write(pool->wake_fd, 1);
    }
    return 0;
}

static int take_once(struct pool *pool, enum sandbox_use use, const struct limits *limits,
                     struct ready_sandbox *ret, struct error *err)
{
    struct ready_sandbox ready = {0};
    struct template *template = NULL;
    /* Any limit can be changed on a ready sandbox, but not its use or the CPUs that it shows. */
    bool can_be_ready = use == pool->spec.use && cpus_of(limits) == cpus_of(&config.default_limits);
    int r = claim(pool, can_be_ready, &ready, &template, err);
    if (r < 0)
        return r;
    if (template)
        r = ready_sandbox_create(template, use, limits, PACE_URGENT, &ready, err);
    else if (!process_is_alive(ready.process))
        r = fail(err, EPIPE, "a waiting sandbox was lost");
    else
        r = sandbox_limit(ready.sandbox, limits, err);
    template_release(template);
    if (r < 0) {
        ready_sandbox_leave(&ready);
        return r;
    }
    overhead_set(&ready.overhead, 0); /* Its job or session pays for it from now on. */
    ready.is_warm = pool->spec.is_warm;
    *ret = ready;
    return 0;
}

int pool_take(struct pool *pool, enum sandbox_use use, const struct limits *limits,
              struct ready_sandbox *ret, struct error *err)
{
    /* Nothing has run yet, so a template that has just died need not cost the job. */
    int r = take_once(pool, use, limits, ret, err);
    for (size_t retries = 0; r < 0 && r != -EAGAIN && retries <= pool->spec.size; retries++) {
        sleep_us(2000);
        r = take_once(pool, use, limits, ret, err);
    }
    return r;
}

bool pool_has_module(struct pool *pool, struct bytes name)
{
    auto_free char *line = xformat("\n%.*s\n", (int)name.size, name.data);
    LOCK(&lock);
    return pool->template && strstr(template_greeting(pool->template), line);
}

void pools_count(int *ret_ready, int *ret_starting)
{
    *ret_ready = *ret_starting = 0;
    LOCK(&lock);
    for (const struct pool *pool = pools; pool; pool = pool->next) {
        *ret_ready += pool->spec.is_warm && pool->template;
        *ret_starting +=
            pool->spec.is_warm && !pool->template && pool->has_thread && !pool->failures;
    }
}
