/* cordon bench measures the latency and throughput of a running service. */
#include <curl/curl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>

#include "api/cli/commands.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/thread.h"

/* A program that the benchmark sends. */

struct workload {
    const char *language;
    /* The code is `before`, a number that is new each time, and `after`. It prints that number. */
    const char *before, *after;
    bool in_session;
};

/* The names are in the same order as `workloads`. */
static const char *const workload_names[] = {"print",      "numpy", "pandas", "plot", "session",
                                             "javascript", "bash",  "c",      NULL};

static const struct workload workloads[] = {
    {"python", "print(", ")"},
    {"python", "import numpy as np\nprint(int(np.array([", ", 1, -1]).sum()))"},
    {"python", "import pandas as pd\nframe = pd.DataFrame({'key': ['a', 'b', 'a'], 'value': [",
     ", 5, 0]})\nprint(frame.groupby('key')['value'].sum()['a'])"},
    {"python", "import matplotlib.pyplot as plt\nn = ",
     "\nplt.plot([1, n % 7, 3])\nplt.savefig('plot.png')\nprint(n)"},
    {"python", "print(", ")", .in_session = true},
    {"javascript", "console.log(", ");"},
    {"bash", "echo ", ""},
    {"c", "#include <stdio.h>\nint main(void) { printf(\"%lld\\n\", ", "LL); }"},
};

enum { TIMEOUT_SECONDS = 120 };

/* One kept-alive connection to the service. */
struct remote {
    CURL *curl;
    struct curl_slist *headers;
    char *url;
};

static size_t collect(char *data, size_t size, size_t count, void *answer)
{
    buffer_add(answer, data, size * count);
    return size * count;
}

static struct remote *remote_open(const char *url)
{
    struct remote *remote = NEW(struct remote);
    remote->curl = curl_easy_init();
    remote->url = xmemdup(url, strlen(url) - bytes_end_with(bytes_of(url), "/"));
    remote->headers = curl_slist_append(NULL, "Content-Type: application/json");
    const char *key = getenv("CORDON_API_KEY");
    auto_free char *authorization = key && *key ? xformat("Authorization: Bearer %s", key) : NULL;
    if (authorization)
        remote->headers = curl_slist_append(remote->headers, authorization);
    (void)curl_easy_setopt(remote->curl, CURLOPT_HTTPHEADER, remote->headers);
    (void)curl_easy_setopt(remote->curl, CURLOPT_WRITEFUNCTION, collect);
    (void)curl_easy_setopt(remote->curl, CURLOPT_NOSIGNAL, 1L);
    (void)curl_easy_setopt(remote->curl, CURLOPT_TIMEOUT, (long)TIMEOUT_SECONDS);
    /* A proxy's delay would be measured too. */
    (void)curl_easy_setopt(remote->curl, CURLOPT_PROXY, "");
    return remote;
}

static void remote_close(struct remote *remote)
{
    curl_easy_cleanup(remote->curl);
    curl_slist_free_all(remote->headers);
    free(remote->url);
    free(remote);
}

/* `body` may be NULL. Any answer other than a 2xx with JSON is a failure. */
static int remote_call(struct remote *remote, const char *method, const char *path,
                       const json_t *body, json_t **ret, struct error *err)
{
    auto_free char *url = xformat("%s%s", remote->url, path);
    auto_buffer struct buffer sent = {0};
    auto_buffer struct buffer received = {0};
    if (body)
        json_add_to(&sent, body, 0);
    (void)curl_easy_setopt(remote->curl, CURLOPT_URL, url);
    (void)curl_easy_setopt(remote->curl, CURLOPT_CUSTOMREQUEST, method);
    (void)curl_easy_setopt(remote->curl, CURLOPT_POSTFIELDS, buffer_bytes(&sent).data);
    (void)curl_easy_setopt(remote->curl, CURLOPT_WRITEDATA, &received);
    CURLcode result = curl_easy_perform(remote->curl);
    if (result != CURLE_OK)
        return fail(err, EIO, "cannot reach %s: %s", remote->url, curl_easy_strerror(result));

    long status = 0;
    (void)curl_easy_getinfo(remote->curl, CURLINFO_RESPONSE_CODE, &status);
    json_auto_t *answer =
        json_loadb(buffer_bytes(&received).data, received.size, JSON_ALLOW_NUL, NULL);
    const char *detail = json_text_member(answer, "detail");
    if (!answer || status / 100 != 2)
        return fail(err, EPROTO, "%s answered %ld: %s", url, status,
                    detail ? detail : "it does not look like Cordon");
    *ret = TAKE(answer);
    return 0;
}

COMMAND(bench, "Measure the latency and throughput of a running service");

static const char usage[] =
    "cordon bench [FLAGS]\n"
    "\n"
    "Every request carries different code, and every answer is checked. A key is read from\n"
    "CORDON_API_KEY. For latency, use one client with a pause; for throughput, several with none.";

static struct {
    const char *url;
    int work;
    int64_t clients, seconds, pause_ms;
    bool as_json;
} options;

static const struct flag flags[] = {
    {"url", FLAG_TEXT, &options.url, "URL", "http://127.0.0.1:8787", "The service"},
    {"work", FLAG_CHOICE, &options.work, NULL, "print", "What to run", .choices = workload_names},
    {"clients", FLAG_INTEGER, &options.clients, "N", "1", "Requests at once", 1, 1024},
    {"seconds", FLAG_INTEGER, &options.seconds, "N", "10", "How long to measure", 1, 86400},
    {"pause-ms", FLAG_INTEGER, &options.pause_ms, "N", "0", "A client's pause between calls", 0,
     60000},
    {"json", FLAG_SWITCH, &options.as_json, .help = "Print the figures as JSON"},
    {0},
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t failed;
    int64_t *latencies;
    size_t count, capacity;
    bool has_failed;
    struct error failure;
} tally = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static _Atomic int64_t next_number;
static _Atomic bool time_is_up;

static void count_run(int64_t latency)
{
    LOCK(&tally.lock);
    if (tally.count == tally.capacity) {
        tally.capacity = tally.capacity * 2 + 1024;
        tally.latencies = xrealloc(tally.latencies, tally.capacity, sizeof *tally.latencies);
    }
    tally.latencies[tally.count++] = latency;
}

static void count_failure(const struct error *err)
{
    LOCK(&tally.lock);
    if (!tally.has_failed)
        tally.failure = *err;
    tally.has_failed = true;
    (void)pthread_cond_signal(&tally.failed);
}

static int run_once(struct remote *remote, const char *path, struct error *err)
{
    const struct workload *work = &workloads[options.work];
    int64_t number = next_number++;
    auto_free char *code = xformat("%s%" PRId64 "%s", work->before, number, work->after);
    auto_free char *expected = xformat("%" PRId64 "\n", number);
    json_auto_t *body = json_pack("{s:s, s:s}", "code", code, "language", work->language);
    json_auto_t *job = NULL;
    int64_t start = now_us();
    int r = remote_call(remote, "POST", path, body, &job, err);
    if (r < 0)
        return r;
    int64_t latency = now_us() - start;
    if (json_member(job, "error"))
        return fail(err, EPROTO, "a run failed: %s",
                    json_bytes(json_object_get(json_member(job, "error"), "message")).data);
    if (!bytes_equal(json_bytes(json_object_get(job, "stdout")), bytes_of(expected)))
        return fail(err, EPROTO, "a run did not print its number");
    count_run(latency);
    return 0;
}

static int run_until_time_is_up(struct remote *remote, const char *path, struct error *err)
{
    int r = 0;
    while (!time_is_up && (r = run_once(remote, path, err)) >= 0)
        if (options.pause_ms)
            sleep_us(options.pause_ms * 1000);
    return r;
}

static int run_in_session(struct remote *remote, struct error *err)
{
    json_auto_t *settings = json_object();
    json_auto_t *session = NULL;
    int r = remote_call(remote, "POST", "/sessions", settings, &session, err);
    if (r < 0)
        return r;
    auto_free char *path = xformat("/sessions/%s", json_bytes(json_object_get(session, "id")).data);
    auto_free char *calls = xformat("%s/execute", path);
    r = run_until_time_is_up(remote, calls, err);
    json_auto_t *ended = NULL;
    struct error ignored;
    (void)remote_call(remote, "DELETE", path, NULL, &ended, &ignored);
    return r;
}

static void *run_client(void *remote)
{
    struct error err;
    int r = workloads[options.work].in_session ? run_in_session(remote, &err)
                                               : run_until_time_is_up(remote, "/execute", &err);
    if (r < 0)
        count_failure(&err);
    remote_close(remote);
    return NULL;
}

static void show_progress(int64_t start)
{
    LOCK(&tally.lock);
    for (int64_t second = 1; second <= options.seconds; second++) {
        while (!tally.has_failed &&
               wait_until(&tally.failed, &tally.lock, start + second * 1000000)) {
        }
        if (tally.has_failed)
            return;
        (void)fprintf(stderr, "%" PRId64 " of %" PRId64 " s: %zu runs%c", second, options.seconds,
                      tally.count, isatty(STDERR_FILENO) && second < options.seconds ? '\r' : '\n');
    }
}

static int compare_latencies(const void *left, const void *right)
{
    int64_t first = *(const int64_t *)left, second = *(const int64_t *)right;
    return (first > second) - (first < second);
}

static double percentile_ms(size_t percent)
{
    size_t rank = (tally.count * percent + 99) / 100;
    return (double)tally.latencies[rank - 1] / 1000;
}

static void print_figures(int64_t elapsed_us)
{
    qsort(tally.latencies, tally.count, sizeof *tally.latencies, compare_latencies);
    double rate = (double)tally.count * 1e6 / (double)elapsed_us;
    (void)printf(options.as_json ? "{\"work\": \"%s\", \"runs\": %zu, \"p50_ms\": %.3f, "
                                   "\"p99_ms\": %.3f, \"runs_per_second\": %.1f}\n"
                                 : "%s: %zu runs, p50 %.2f ms, p99 %.2f ms, %.0f runs/s\n",
                 workload_names[options.work], tally.count, percentile_ms(50), percentile_ms(99),
                 rate);
}

static void measure(void)
{
    /* Starting from the clock keeps the service from reusing an earlier benchmark's verdicts. */
    next_number = wall_us();
    auto_free pthread_t *threads = xcalloc((size_t)options.clients, sizeof *threads);
    int64_t started = 0, start = now_us();
    for (struct error err; started < options.clients; started++) {
        struct remote *remote = remote_open(options.url);
        if (thread_start("client", run_client, remote, &threads[started], &err) < 0) {
            remote_close(remote);
            count_failure(&err);
            break;
        }
    }
    show_progress(start);
    time_is_up = true;
    while (started)
        (void)pthread_join(threads[--started], NULL);
    if (!tally.has_failed && tally.count)
        print_figures(now_us() - start);
    free(tally.latencies);
}

int command_bench(int argc, char **argv)
{
    struct error err;
    int r = flags_parse(flags, argc, argv, NULL, &err);
    if (r != 0)
        return command_explain(r, usage, flags, &err);
    (void)signal(SIGPIPE, SIG_IGN);
    measure();
    return tally.has_failed ? command_fail(&tally.failure) : EXIT_SUCCESS;
}
