#include "api/compat/mcp/stdio/own_service.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"

enum { MAX_SERVICES = 64, KEY_DIGITS = 64 };

/* Claims the first free one of DATA_DIR/mcp/1, 2, …. They are used again rather than removed, so a
 * kill leaves nothing behind that the next start does not clear away. */
static int claim_directory(struct own_service *service, char **ret, struct error *err)
{
    auto_free char *parent = xformat("%s/mcp", config.data_dir);
    int r = make_directories(parent, 0700);
    if (r < 0)
        return fail(err, -r, "cannot create %s: %m; name another place with --data-dir", parent);
    for (int number = 1; number <= MAX_SERVICES; number++) {
        auto_free char *path = xformat("%s/%d.lock", parent, number);
        auto_close int lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (lock < 0)
            return fail(err, errno, "cannot open %s: %m", path);
        if (flock(lock, LOCK_EX | LOCK_NB) < 0)
            continue;
        service->lock_fd = take_fd(&lock);
        *ret = xformat("%s/%d", parent, number);
        return 0;
    }
    return fail(err, EBUSY, "%d others are serving from %s; run one `cordon serve` for them all",
                MAX_SERVICES, parent);
}

/* Has the kernel kill this process when the pipe's other end closes. PR_SET_PDEATHSIG would be
 * forgotten as soon as a service that is root uses a file as the sandbox's user. */
static bool die_with_pipe(int lifeline)
{
    return fcntl(lifeline, F_SETOWN, getpid()) == 0 && fcntl(lifeline, F_SETSIG, SIGKILL) == 0 &&
           fcntl(lifeline, F_SETFL, O_ASYNC) == 0;
}

__attribute__((noreturn)) static void become_service(int lifeline, int log, const char *directory,
                                                     const char *key)
{
    /* Through the link, the process would be named "exe". */
    char program[PATH_MAX] = "";
    if (!die_with_pipe(lifeline) || dup2(lifeline, STDIN_FILENO) < 0 ||
        dup2(log, STDOUT_FILENO) < 0 || dup2(log, STDERR_FILENO) < 0 ||
        setenv("CORDON_API_KEY", key, true) < 0 ||
        readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        _exit(EXIT_FAILURE);
    (void)unsetenv("CORDON_TLS_CERT");
    (void)unsetenv("CORDON_TLS_KEY");
    (void)unsetenv("CORDON_DATABASE_URL"); /* It must not become a replica of another service. */
    (void)execl(program, program, "serve", "--listen", "127.0.0.1:0", "--data-dir", directory,
                "--drain-ms", "0", NULL);
    perror(program);
    _exit(EXIT_FAILURE);
}

bool own_service_relay_log(const struct own_service *service, struct buffer *copy)
{
    char piece[4096];
    ssize_t got = TEMP_FAILURE_RETRY(read(service->log_fd, piece, sizeof piece));
    if (got <= 0)
        return false;
    (void)write_all(STDERR_FILENO, (struct bytes){piece, (size_t)got});
    if (copy)
        buffer_add(copy, piece, (size_t)got);
    return true;
}

/* Returns the URL in the "listening" line of its log, to free(), or NULL if it ends first. */
static char *await_url(const struct own_service *service)
{
    auto_buffer struct buffer log = {0};
    while (own_service_relay_log(service, &log)) {
        for (const char *end; (end = memchr(log.data, '\n', log.size));) {
            size_t size = (size_t)(end - log.data) + 1;
            json_auto_t *entry = json_loadb(log.data, size, 0, NULL);
            if (bytes_equal(json_bytes(json_member(entry, "message")), bytes_of("listening")))
                return xstrdup(json_text_member(entry, "url"));
            buffer_drop_front(&log, size);
        }
    }
    return NULL;
}

static int spawn(struct own_service *service, const char *directory, const char *key)
{
    int log[2], lifeline[2];
    if (pipe2(log, O_CLOEXEC) < 0)
        return -errno;
    service->log_fd = log[0];
    auto_close int their_log = log[1];
    if (pipe2(lifeline, O_CLOEXEC) < 0)
        return -errno;
    service->lifeline_fd = lifeline[1];
    auto_close int their_lifeline = lifeline[0];

    pid_t child = fork();
    if (child < 0)
        return -errno;
    if (!child)
        become_service(their_lifeline, their_log, directory, key);
    service->pid = child;
    return 0;
}

int own_service_start(struct own_service *service, struct upstream *upstream, struct error *err)
{
    auto_free char *directory = NULL;
    int r = config_complete_data_dir(err);
    if (r >= 0)
        r = claim_directory(service, &directory, err);
    if (r < 0)
        return r;

    char key[KEY_DIGITS + 1];
    random_hex(key, KEY_DIGITS);
    r = spawn(service, directory, key);
    if (r < 0)
        return fail(err, -r, "cannot start the service: %m");
    auto_free char *url = await_url(service);
    if (!url)
        return fail(err, EIO, "the service did not start; `cordon doctor` checks this host");
    upstream_set(upstream, url, key);
    return 0;
}

void own_service_stop(struct own_service *service)
{
    if (service->pid) {
        (void)kill(service->pid, SIGTERM);
        while (own_service_relay_log(service, NULL)) {
        }
        (void)TEMP_FAILURE_RETRY(waitpid(service->pid, NULL, 0));
    }
    close_fd(&service->log_fd);
    close_fd(&service->lifeline_fd);
    close_fd(&service->lock_fd);
}
