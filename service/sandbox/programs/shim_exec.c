/* The filter holds an execve until it has been judged: see sandbox/act.h. The shim spares the calls
 * that need no judgement that wait, and hides it from the others. */
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/layout.h"
#include "sandbox/programs/shim.h"
#include "sandbox/quiet_commands.h"

static bool is_listed(const char *name, const char *const *names)
{
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names != NULL;
}

static bool is_own_path(const char *path)
{
    return (path_is_within(path, SANDBOX_WORKSPACE) || path_is_within(path, "/tmp")) &&
           !strstr(path, "/.");
}

static bool names_only_own_files(char *const *argv)
{
    char directory[256];
    if (!argv || !*argv || !getcwd(directory, sizeof directory) || !is_own_path(directory))
        return false;
    while (*++argv) {
        const char *word = *argv + (strncmp(*argv, "./", 2) ? 0 : 2);
        if (**argv == '/' ? !is_own_path(word) : *word == '.' || *word == '~' || strstr(word, "/."))
            return false;
    }
    return true;
}

static bool is_quiet(const char *path, char *const *argv)
{
    const char *name = basename(path);
    if (!is_listed(name, quiet_commands) &&
        !(is_listed(name, quiet_on_own_files) && names_only_own_files(argv)))
        return false;
    /* A file of that name elsewhere could be anything. Mostly it is just a try along PATH. */
    const char *rest = path + (strncmp(path, "/usr/", strlen("/usr/")) ? 0 : strlen("/usr"));
    return (!strncmp(rest, "/bin/", strlen("/bin/")) && rest + strlen("/bin/") == name) ||
           access(path, F_OK) < 0;
}

/* A search along PATH is judged at its first try, and the others need not wake init. A signal can
 * interrupt the wait for init, which no caller expects of execve. */
EXPORTED int wrap_execve(const char *path, char *const *argv, char *const *env) __asm__("execve");
int wrap_execve(const char *path, char *const *argv, char *const *env)
{
    static _Thread_local pid_t searching_pid;
    static _Thread_local char *const *searching_argv;
    static _Thread_local char searched_name[NAME_MAX + 1];
    pid_t pid = getpid();
    bool repeats = path && pid == searching_pid && argv == searching_argv &&
                   !strcmp(basename(path), searched_name);
    bool quiet = !repeats && path && is_quiet(path, argv);
    uint64_t mark = repeats || quiet ? EXEC_UNWATCHED : 0;
    (void)TEMP_FAILURE_RETRY(syscall(SYS_execve, path, argv, env, 0L, 0L, mark));
    searching_pid =
        path && !quiet && errno == ENOENT && strlen(basename(path)) <= NAME_MAX ? pid : 0;
    searching_argv = argv;
    if (searching_pid)
        memcpy(searched_name, basename(path), strlen(basename(path)) + 1);
    return -1;
}

/* Python searches with this one, which inside the C library would not call the above. */
EXPORTED int wrap_execv(const char *path, char *const *argv) __asm__("execv");
int wrap_execv(const char *path, char *const *argv)
{
    return wrap_execve(path, argv, environ);
}

/* These reach the system call inside the C library. They are looked up ahead, because the child of
 * a fork must not take the loader's lock. */
static int (*next_execvpe)(const char *file, char *const *argv, char *const *env);

__attribute__((constructor)) static void find_next_execvpe(void)
{
    next_execvpe = (int (*)(const char *, char *const *, char *const *))dlsym(RTLD_NEXT, "execvpe");
}

EXPORTED int wrap_execvpe(const char *file, char *const *argv, char *const *env) __asm__("execvpe");
int wrap_execvpe(const char *file, char *const *argv, char *const *env)
{
    if (!next_execvpe) /* Another library's constructor may come first. */
        find_next_execvpe();
    return (int)TEMP_FAILURE_RETRY(next_execvpe(file, argv, env));
}

EXPORTED int wrap_execvp(const char *file, char *const *argv) __asm__("execvp");
int wrap_execvp(const char *file, char *const *argv)
{
    return wrap_execvpe(file, argv, environ);
}

static int exec_list(int (*exec)(const char *, char *const *, char *const *), const char *path,
                     char *first, va_list rest, bool has_env)
{
    size_t count = 1;
    va_list counted;
    va_copy(counted, rest);
    for (const char *word = first; word; word = va_arg(counted, char *))
        count++;
    va_end(counted);
    char **argv = __builtin_alloca(count * sizeof *argv); /* Nor may such a child allocate. */
    for (size_t i = 0; i < count; i++)
        argv[i] = i ? va_arg(rest, char *) : first;
    return exec(path, argv, has_env ? va_arg(rest, char **) : environ);
}

/* clang-format off */
#define WRAP_EXEC_LIST(name, exec, has_env)                                  \
    EXPORTED int wrap_##name(const char *path, char *first, ...) __asm__(#name); \
    int wrap_##name(const char *path, char *first, ...)                      \
    {                                                                        \
        va_list rest;                                                        \
        va_start(rest, first);                                               \
        int result = exec_list(exec, path, first, rest, has_env);            \
        va_end(rest);                                                        \
        return result;                                                       \
    }
WRAP_EXEC_LIST(execl, wrap_execve, false)
WRAP_EXEC_LIST(execle, wrap_execve, true)
WRAP_EXEC_LIST(execlp, wrap_execvpe, false)
/* clang-format on */
