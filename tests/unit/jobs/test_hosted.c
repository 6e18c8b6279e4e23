/* Jobs that run on a host, as a session's calls do. The test is the host and the judge, so it says
 * when each run and each verdict ends. A job's code is one letter. */
#include "analysis/analysis.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "jobs/job.h"
#include "store/store.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/wait.h>

#include "unit.h"

enum { PATIENCE_MS = 60000, BLOCKED_CODE = 'x' };

static struct error failure;
static const struct caller caller = {.owner = "ann", .role = ROLE_USER};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct buffer verdicts_allowed, ends_allowed;
/* Each run adds its letter as it starts, and the capital as it ends. */
static struct buffer runs;
static _Atomic int ends_told;

static void add(struct buffer *letters, char letter)
{
    LOCK(&lock);
    buffer_add(letters, &letter, 1);
    (void)pthread_cond_broadcast(&changed);
}

static bool await(const struct buffer *letters, char letter)
{
    LOCK(&lock);
    int64_t deadline = deadline_in_ms(PATIENCE_MS);
    while (!strchr(buffer_bytes(letters).data, letter))
        if (!wait_until(&changed, &lock, deadline))
            return false;
    return true;
}

static void assert_runs(const char *expected)
{
    auto_free char *seen = NULL;
    {
        LOCK(&lock);
        seen = xstrdup(buffer_bytes(&runs).data);
    }
    assert_string_equal(seen, expected);
}

/* The judge */

int analysis_judge(const struct analysis_request *request, json_t **ret,
                   __attribute__((unused)) struct error *err)
{
    char code = request->program->code.data[0];
    (void)await(&verdicts_allowed, code);
    *ret = json_pack("{s:b, s:s}", "blocks", code == BLOCKED_CODE, "reason", "No.");
    return 0;
}

bool analysis_blocks(const json_t *verdict)
{
    return json_is_true(json_object_get(verdict, "blocks"));
}

bool analysis_asks_model(__attribute__((unused)) enum analysis_depth depth)
{
    return true;
}

void analysis_note_acts(__attribute__((unused)) const json_t *verdict, json_t *findings)
{
    json_decref(findings);
}

void analysis_note_denials(__attribute__((unused)) const json_t *verdict,
                           __attribute__((unused)) const struct denials *denials)
{
}

void analysis_abort(void)
{
}

/* The hosts */

static void run_on_host(__attribute__((unused)) struct job_host *host,
                        const struct program *program,
                        __attribute__((unused)) const struct run_observer *observer,
                        struct outcome *outcome)
{
    char code = program->code.data[0];
    add(&runs, code);
    (void)await(&ends_allowed, code);
    add(&runs, (char)toupper(code));
    outcome->status = STATUS_SUCCEEDED;
    outcome->exit_code = 0;
}

static void count_end(__attribute__((unused)) struct job_host *host)
{
    ends_told++;
}

static struct job_host one = {"ses_one", "data", .run = run_on_host, .release = count_end};
static struct job_host another = {"ses_another", .run = run_on_host, .release = count_end};

static int try_submit(struct job_host *host, const char *code, enum analysis_mode mode,
                      const char *key, struct job **ret)
{
    struct job_request *request = NEW(struct job_request);
    *request = (struct job_request){
        .body = json_pack("{s:s}", "code", code),
        .caller = caller,
        .program = {.language = language_default(),
                    .code = bytes_of(code),
                    .limits.of[LIMIT_MEMORY_MB] = 1024},
        .analysis = mode,
        .async = true,
    };
    return jobs_submit(&(struct submission){request, key, .host = host}, ret, &failure);
}

static struct job *submit(struct job_host *host, const char *code, enum analysis_mode mode)
{
    struct job *job = NULL;
    assert_int_equal(try_submit(host, code, mode, NULL, &job), 0);
    return job;
}

static void assert_ends_with(struct job *job, const char *member, const char *expected)
{
    json_auto_t *view = NULL;
    assert_true(job_wait(job, deadline_in_ms(PATIENCE_MS)));
    assert_int_equal(job_view(job, &view, &failure), 0);
    assert_string_equal(json_bytes(json_object_get(view, member)).data, expected);
}

static void start(void)
{
    assert_int_equal(store_open(STORE_SERVE, &failure), 0);
    assert_int_equal(jobs_start(&failure), 0);
}

static void stop(void)
{
    jobs_stop();
    store_close();
}

static int set_up(__attribute__((unused)) void **state)
{
    config = (struct config){.workers = 4, .queue = 8, .retain_days = 1, .retain_mb = 100};
    config.data_dir = mkdtemp(xstrdup("/tmp/cordon-jobs-XXXXXX"));
    ends_told = 0;
    start();
    return 0;
}

static int tear_down(__attribute__((unused)) void **state)
{
    stop();
    buffer_free(&verdicts_allowed);
    buffer_free(&ends_allowed);
    buffer_free(&runs);
    auto_free char *directory = (char *)config.data_dir;
    return remove_tree_at(AT_FDCWD, directory);
}

TEST(calls_run_in_order_whatever_the_order_of_their_verdicts)
{
    auto_job struct job *first = submit(&one, "a", ANALYSIS_ENFORCE);
    auto_job struct job *blocked = submit(&one, "x", ANALYSIS_ENFORCE);
    auto_job struct job *last = submit(&one, "b", ANALYSIS_OFF);
    add(&ends_allowed, 'a');
    add(&ends_allowed, 'b');
    add(&verdicts_allowed, 'x');
    assert_ends_with(blocked, "status", "blocked");
    assert_runs("");

    add(&verdicts_allowed, 'a');
    assert_ends_with(last, "session_id", "ses_one");
    assert_ends_with(first, "environment", "data");
    assert_runs("aAbB");
    assert_int_equal(ends_told, 3);
}

TEST(hosts_run_side_by_side_and_reserve_no_memory)
{
    auto_job struct job *first = submit(&one, "a", ANALYSIS_OFF);
    auto_job struct job *second = submit(&one, "b", ANALYSIS_OFF);
    assert_true(await(&runs, 'a'));
    auto_job struct job *beside = submit(&another, "c", ANALYSIS_OFF);
    assert_true(await(&runs, 'c'));
    assert_int_equal(memory_budget.used, 0);

    job_cancel(second);
    assert_ends_with(second, "status", "cancelled");
    assert_int_equal(ends_told, 1);
    add(&ends_allowed, 'c');
    assert_ends_with(beside, "status", "succeeded");
    add(&ends_allowed, 'a');
    assert_ends_with(first, "status", "succeeded");
    assert_runs("acCA");
}

TEST(a_call_that_waits_for_advice_lets_the_next_one_run)
{
    add(&ends_allowed, 'a');
    add(&ends_allowed, 'b');
    auto_job struct job *advised = submit(&one, "a", ANALYSIS_ADVISE);
    auto_job struct job *next = submit(&one, "b", ANALYSIS_OFF);
    assert_ends_with(next, "status", "succeeded");
    assert_false(job_wait(advised, 0));
    add(&verdicts_allowed, 'a');
    assert_ends_with(advised, "status", "succeeded");
}

TEST(a_repeat_or_a_refusal_releases_the_host_too)
{
    auto_job struct job *first = NULL;
    auto_job struct job *repeat = NULL;
    struct job *elsewhere = NULL;
    add(&ends_allowed, 'a');
    assert_int_equal(try_submit(&one, "a", ANALYSIS_OFF, "key", &first), 0);
    assert_int_equal(try_submit(&one, "a", ANALYSIS_OFF, "key", &repeat), 1);
    assert_ends_with(repeat, "id", job_id(first));
    assert_true(try_submit(&another, "a", ANALYSIS_OFF, "key", &elsewhere) < 0);
    assert_int_equal(failure.kind, ERROR_CONFLICT);
    assert_int_equal(ends_told, 3);
}

/* A cancel frees the request a moment before the job shows as ended, and its analysis can begin in
 * that moment. */
TEST(a_request_that_was_freed_cannot_be_borrowed)
{
    struct job_request *request = NEW(struct job_request), *borrowed = NULL;
    request->program.language = language_default();
    auto_job struct job *job = job_create(job_numbers_take(1), request);
    job_return_request(job);
    assert_true(job_borrow_request(job, &borrowed, &failure) < 0);
}

TEST(a_stop_interrupts_a_queued_call)
{
    auto_job struct job *job = submit(&one, "a", ANALYSIS_ENFORCE);
    jobs_drain(0);
    assert_ends_with(job, "status", "interrupted");
    assert_int_equal(ends_told, 1);
    add(&verdicts_allowed, 'a');
}

TEST(a_crash_interrupts_a_queued_call)
{
    stop();
    pid_t server = fork();
    if (server == 0) {
        start();
        (void)submit(&one, "a", ANALYSIS_ENFORCE);
        (void)raise(SIGKILL);
    }
    assert_int_equal(waitpid(server, NULL, 0), server);
    start();

    json_auto_t *page = NULL;
    const struct job_filter filter = {1U << STATUS_INTERRUPTED, .session_id = "ses_one"};
    assert_int_equal(jobs_list(&caller, &filter, (struct page){10}, &page, &failure), 0);
    assert_int_equal(json_array_size(json_object_get(page, "items")), 1);
    assert_runs("");
}

#define JOBS_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOBS_TEST(calls_run_in_order_whatever_the_order_of_their_verdicts),
        JOBS_TEST(hosts_run_side_by_side_and_reserve_no_memory),
        JOBS_TEST(a_call_that_waits_for_advice_lets_the_next_one_run),
        JOBS_TEST(a_repeat_or_a_refusal_releases_the_host_too),
        JOBS_TEST(a_request_that_was_freed_cannot_be_borrowed),
        JOBS_TEST(a_stop_interrupts_a_queued_call),
        JOBS_TEST(a_crash_interrupts_a_queued_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
