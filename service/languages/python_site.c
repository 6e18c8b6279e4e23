#include "languages/python_site.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "exec/pool/pool.h"
#include "host/system_root.h"
#include "host/toolchains.h"
#include "languages/installers.h"
#include "languages/language_command.h"
#include "languages/preloads.h"
#include "sandbox/cpus.h"

#define HOOKS_DIRECTORY RUNTIME_DIRECTORY "/python"

struct python_site {
    const char *python;
    struct strings env;
    struct pool *cold;
    struct pool *warm[PRELOAD_COUNT];      /* A template that is not used has NULL. */
    struct pool *notebooks[PRELOAD_COUNT]; /* These are for sessions. */
};

static struct python_site *own_site;

/* A template must leave most of a small budget to the runs. */
static const int64_t min_budget_mb[PRELOAD_COUNT] = {
    [PRELOAD_STANDARD] = 128, [PRELOAD_NUMPY] = 384, [PRELOAD_DATA] = 768};

/* A session's template has IPython as well, which would make every other fork slower. */
static const struct {
    const char *preload;
    int64_t min_budget_mb;
} notebooks[PRELOAD_COUNT] = {
    [PRELOAD_STANDARD] = {"notebook", 256}, [PRELOAD_DATA] = {"notebook-data", 1024}};

static const struct python_site *or_own(const struct python_site *site)
{
    return site ? site : own_site;
}

void python_site_set_command(const struct python_site *site, bool is_warm, const char *script,
                             struct command_line *command)
{
    strings_add(&command->argv, or_own(site)->python);
    strings_add(&command->argv, script);
    command->in_interpreter = is_warm;
    if (is_warm)
        return;
    /* sitecustomize.py takes its own entry out again. */
    const char *given = variables_get(&command->env, "PYTHONPATH");
    auto_free char *path =
        given && *given ? xformat(HOOKS_DIRECTORY ":%s", given) : xstrdup(HOOKS_DIRECTORY);
    variables_set(&command->env, "PYTHONPATH", path);
}

/* A warm template runs the same command as a cold start, and its hooks stop it just before it would
 * open main.py. */
static void describe_warm_command(const struct python_site *site, const char *preload,
                                  struct rootfs_spec *rootfs)
{
    struct command_line cold = {.env = rootfs->env};
    python_site_set_command(site, false, "main.py", &cold);
    variables_set(&cold.env, "CORDON_PRELOAD", preload);
    strings_free(&rootfs->argv);
    rootfs->argv = cold.argv;
    rootfs->env = cold.env;
}

/* A busy pool keeps a sandbox ready for each core and one more, unless the budget is too small. */
static size_t size_of_busy_pool(void)
{
    enum { BUDGET_MB_EACH = 64, MIN_SIZE = 2 };
    int64_t affordable = MAX(config.memory_budget_mb / BUDGET_MB_EACH, MIN_SIZE);
    return (size_t)MIN(core_count() + 1, affordable);
}

/* `preload` is NULL for the cold pool. A pool of `size` 1 is for rare use, and stops when idle. */
static struct pool *create_pool(const struct python_site *site, const char *site_name,
                                const char *directory, const char *preload, enum sandbox_use use,
                                size_t size)
{
    bool is_warm = preload != NULL;
    auto_free char *name =
        xformat("%s%s%s", site_name, *site_name ? " " : "", is_warm ? preload : "cold");
    struct pool_spec spec = {
        .name = name,
        .use = use,
        .size = size,
        .is_warm = is_warm,
        .stops_when_idle = size == 1,
    };
    languages_describe_root(&spec.rootfs);
    if (directory)
        rootfs_spec_add(&spec.rootfs, ENTRY_BIND, SITE_DIRECTORY, bytes_of(directory));
    installers_adapt_python(&spec.rootfs, site->python, directory);
    strings_free(&spec.rootfs.env);
    strings_add_all(&spec.rootfs.env, &site->env);
    if (is_warm)
        describe_warm_command(site, preload, &spec.rootfs);
    return pool_create(&spec);
}

struct python_site *python_site_create(const char *name, const char *directory)
{
    struct python_site *site = NEW(struct python_site);
    site->python = directory ? SITE_DIRECTORY "/bin/python3" : toolchains_python();
    system_root_add_variables(&site->env);
    if (directory) {
        auto_free char *path = xformat(SITE_DIRECTORY "/bin:%s", variables_get(&site->env, "PATH"));
        variables_set(&site->env, "PATH", path);
        variables_set(&site->env, "VIRTUAL_ENV", SITE_DIRECTORY);
    }
    installers_add_variables(&site->env);
    size_t busy = directory ? 1 : size_of_busy_pool(), quiet = directory ? 1 : 2;
    site->cold = create_pool(site, name, directory, NULL, USE_ONE_SHOT, busy);
    bool has_notebook = false;
    for (int preload = PRELOAD_COUNT - 1; config.start == START_WARM && preload >= 0; preload--) {
        if (config.memory_budget_mb >= min_budget_mb[preload])
            site->warm[preload] =
                create_pool(site, name, directory, preload_names[preload], USE_ONE_SHOT,
                            preload <= PRELOAD_STANDARD ? busy : quiet);
        if (!notebooks[preload].preload ||
            config.memory_budget_mb < notebooks[preload].min_budget_mb)
            continue;
        site->notebooks[preload] = create_pool(site, name, directory, notebooks[preload].preload,
                                               USE_SESSION, has_notebook ? 1 : quiet);
        has_notebook = true;
    }
    return site;
}

void python_site_destroy(struct python_site *site)
{
    if (!site)
        return;
    for (int preload = 0; preload < PRELOAD_COUNT; preload++) {
        pool_destroy(site->warm[preload]);
        pool_destroy(site->notebooks[preload]);
    }
    pool_destroy(site->cold);
    strings_free(&site->env);
    free(site);
}

void python_sites_start(void)
{
    own_site = python_site_create("", NULL);
}

void python_sites_warm_up(void)
{
    for (int preload = 0; preload < PRELOAD_COUNT; preload++)
        if (own_site->warm[preload])
            pool_wake(own_site->warm[preload]);
    /* Few sessions need the smaller template where there is the larger. */
    struct pool *notebook = own_site->notebooks[PRELOAD_DATA];
    if (notebook || (notebook = own_site->notebooks[PRELOAD_STANDARD]))
        pool_wake(notebook);
}

void python_sites_stop(void)
{
    python_site_destroy(TAKE(own_site));
}

void python_site_add_variables(const struct python_site *site, struct strings *env)
{
    strings_add_all(env, &or_own(site)->env);
}

/* Every part of the path counts, since a program may put any of its directories on sys.path. */
static bool shadows_module(struct pool *pool, const char *path)
{
    struct bytes whole = bytes_of(path);
    if (!bytes_end_with(whole, ".py") && !bytes_end_with(whole, ".pyc") &&
        !bytes_end_with(whole, ".so"))
        return false;
    for (const char *part = path; part; part = strchr(part, '/')) {
        part += *part == '/';
        if (pool_has_module(pool, (struct bytes){part, strcspn(part, "./")}))
            return true;
    }
    return false;
}

static bool can_serve(struct pool *pool, const struct input_file *files, size_t file_count)
{
    for (size_t i = 0; i < file_count; i++)
        if (shadows_module(pool, files[i].path))
            return false;
    return true;
}

static int take(struct python_site *site, enum sandbox_use use, int preload,
                const struct input_file *files, size_t file_count, const struct limits *limits,
                struct ready_sandbox *ret, struct error *err)
{
    /* BLAS sizes its pool as it is loaded, and in a template that is for one CPU. */
    if (cpus_of(limits) != TEMPLATE_CPUS)
        preload = MIN(preload, PRELOAD_STANDARD);
    for (; preload > PRELOAD_NONE; preload--) {
        struct pool *pool =
            (use == USE_SESSION ? or_own(site)->notebooks : or_own(site)->warm)[preload];
        if (!pool || !can_serve(pool, files, file_count) ||
            pool_take(pool, use, limits, ret, err) < 0)
            continue;
        /* The template may have started only just now, so its modules are checked again. */
        if (can_serve(pool, files, file_count))
            return 0;
        ready_sandbox_leave(ret);
    }
    return pool_take(or_own(site)->cold, use, limits, ret, err);
}

int python_site_take_unchecked(struct python_site *site, int preload,
                               const struct input_file *files, size_t file_count,
                               const struct limits *limits, struct ready_sandbox *ret,
                               struct error *err)
{
    return take(site, USE_ONE_SHOT, preload, files, file_count, limits, ret, err);
}

int python_site_take_ready_sandbox(struct python_site *site, enum sandbox_use use, int preload,
                                   const struct limits *limits, struct ready_sandbox *ret,
                                   struct error *err)
{
    for (int tries = 0; tries <= POOL_MAX_SIZE; tries++) {
        int r = take(site, use, preload, NULL, 0, limits, ret, err);
        if (r < 0 || sandbox_answers(ret->sandbox))
            return r;
        ready_sandbox_leave(ret);
    }
    return fail(err, EPIPE, "every sandbox died before it could be used");
}
