#include "runtimes/build_cache.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/limits.h"
#include "base/metrics.h"

enum { MOST_BUILDS = 512, MOST_BYTES = 64 * MIB, CANCEL_CHECK_MS = 50 };

struct entry {
    char key[SHA256_HEX_SIZE];
    bool is_built;
    struct build build;
    struct entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t built = PTHREAD_COND_INITIALIZER;
static struct entry *entries; /* the most recently used first */

static const char *const answer_names[] = {
    [CACHE_FOUND] = "reused", [CACHE_YOURS_TO_BUILD] = "compiled", NULL};
METRIC(builds, .name = "cordon_builds_total",
       .help = "Builds of C and C++ programs that runs needed.", .type = METRIC_COUNTER,
       .label = "result", .values = answer_names);

void build_free(struct build *build)
{
    buffer_free(&build->content);
}

static struct build copy_of(const struct build *build)
{
    struct build copy = {.exit_code = build->exit_code};
    buffer_add(&copy.content, build->content.data, build->content.size);
    return copy;
}

static struct entry **find(const char *key)
{
    struct entry **link = &entries;
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

static void remove_at(struct entry **link)
{
    struct entry *entry = *link;
    *link = entry->next;
    build_free(&entry->build);
    free(entry);
}

enum cache_answer build_cache_get(const char *key, int cancel_fd, struct build *ret)
{
    LOCK(&lock);
    struct entry **link = find(key);
    for (; *link && !(*link)->is_built; link = find(key)) {
        (void)wait_until(&built, &lock, deadline_in_ms(CANCEL_CHECK_MS));
        if (await_fd(cancel_fd, POLLIN, now_us()) == 0)
            return CACHE_CANCELLED;
    }
    struct entry *entry = *link;
    enum cache_answer answer = entry ? CACHE_FOUND : CACHE_YOURS_TO_BUILD;
    if (entry) {
        *link = entry->next;
        *ret = copy_of(&entry->build);
    } else {
        entry = NEW(struct entry);
        memcpy(entry->key, key, sizeof entry->key);
    }
    entry->next = entries;
    entries = entry;
    metric_add(&builds, answer, 1);
    return answer;
}

static void keep_within(size_t most_builds, size_t most_bytes)
{
    size_t count = 0, bytes = 0;
    for (struct entry **link = &entries; *link;) {
        size_t size = (*link)->build.content.size;
        if ((*link)->is_built && (count >= most_builds || bytes + size > most_bytes)) {
            remove_at(link);
            continue;
        }
        count++;
        bytes += size;
        link = &(*link)->next;
    }
}

void build_cache_put(const char *key, const struct build *build)
{
    LOCK(&lock);
    struct entry **link = find(key);
    if (*link && build) {
        (*link)->build = copy_of(build);
        (*link)->is_built = true;
    } else if (*link) {
        remove_at(link);
    }
    keep_within(MOST_BUILDS, MOST_BYTES);
    (void)pthread_cond_broadcast(&built);
}

void build_cache_clear(void)
{
    LOCK(&lock);
    keep_within(0, 0);
}
