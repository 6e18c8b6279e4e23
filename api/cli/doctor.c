/* `cordon doctor` tries each protection, the model and the database, and says how to mend what is
 * missing. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>

#include "analysis/analysis.h"
#include "api/cli/commands.h"
#include "api/http/replicas/links.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "host/isolation.h"
#include "host/toolchains.h"
#include "languages/discovery.h"
#include "languages/launch.h"
#include "languages/python_site.h"
#include "languages/runtimes.h"
#include "network/indexes.h"
#include "network/uplink.h"
#include "store/postgresql/examination.h"
#include "store/store.h"

enum health { HEALTHY, LACKING, BROKEN };

static bool anything_broken;

__attribute__((format(printf, 3, 4))) static void say(enum health health, const char *subject,
                                                      const char *format, ...)
{
    static const char *const marks[] = {"ok", "missing", "FAILED"};
    anything_broken |= health == BROKEN;
    printf("%-8s %-11s ", marks[health], subject);
    va_list args;
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

static void check_protections(void)
{
    say(HEALTHY, "namespaces", "user, PID, mount, network, IPC, UTS and cgroup; a private root");
    if (isolation.reports_calls)
        say(HEALTHY, "seccomp", "an allowlist of system calls");
    else
        say(LACKING, "seccomp",
            "The allowlist holds, but refused calls are not listed in denials. %s",
            remedy_for_listener());
    if (isolation.landlock_abi)
        say(HEALTHY, "landlock", "version %d", isolation.landlock_abi);
    else
        say(LACKING, "landlock", "Read-only mounts alone guard the files. %s",
            remedy_for_landlock());

    if (isolation.cgroup == CGROUP_NONE)
        say(LACKING, "cgroup", "%s. Memory is enforced by sampling, and cpu_percent not at all. %s",
            isolation.cgroup_fault.message, remedy_for_cgroup());
    else if (!isolation.limits_cpu)
        say(LACKING, "cgroup", "%s, but cpu_percent is not enforced. %s",
            cgroup_version_names[isolation.cgroup], remedy_for_cpu_cgroup());
    else
        say(HEALTHY, "cgroup", "%s: memory, processes and CPU",
            cgroup_version_names[isolation.cgroup]);
}

static const char *last_part(const char *path)
{
    return strchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* Runs one of a language file's commands on the host, and returns its first line, or NULL. */
static char *first_line_of(const struct strings *command)
{
    int ends[2];
    if (!command->count || pipe2(ends, O_CLOEXEC) < 0)
        return NULL;
    auto_close int ours = ends[0], theirs = ends[1];
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    (void)posix_spawn_file_actions_adddup2(&actions, theirs, STDOUT_FILENO);
    (void)posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t child = 0;
    int failure = posix_spawnp(&child, command->items[0], &actions, NULL, command->items, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    close_fd(&theirs);
    if (failure)
        return NULL;
    auto_buffer struct buffer printed = {0};
    (void)read_all(ours, PATH_MAX, &printed);
    close_fd(&ours);
    int status = 0;
    if (waitpid(child, &status, 0) < 0 || status || !printed.size)
        return NULL;
    return xmemdup(printed.data, strcspn(printed.data, "\n"));
}

/* Returns the directory whose bin/ has the command, or NULL. A version manager's command is only a
 * stand-in that needs the user's home, so the tool itself is asked first. */
static char *find_prefix(const struct language *language, const char *command)
{
    auto_free char *told = first_line_of(&language->prefix);
    if (language->prefix.count && !told)
        return NULL; /* The stand-in's own directory would not work, and may hold its logins. */
    auto_free char *real = realpath(command, NULL), *given = xstrdup(command);
    const char *const candidates[] = {told, real ? dirname(dirname(real)) : NULL,
                                      dirname(dirname(given))};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        auto_free char *path =
            candidates[i] ? xformat("%s/bin/%s", candidates[i], last_part(command)) : NULL;
        if (path && access(path, X_OK) == 0)
            return realpath(candidates[i], NULL);
    }
    return NULL;
}

static bool is_same_file(const char *one, const char *other)
{
    auto_free char *real = realpath(one, NULL), *other_real = realpath(other, NULL);
    return real && other_real && !strcmp(real, other_real);
}

/* Returns advice on a toolchain that the operator's shell finds and sandboxes do not, or NULL. */
static char *advise_on_toolchain(const struct language *language)
{
    const char *name = last_part(language_tool(language));
    auto_free char *own = toolchains_find_on_own_path(name);
    auto_free char *used =
        language_is_installed(language) ? toolchains_host_path(language_tool(language)) : NULL;
    if (!own || language->warm_start == WARM_START_PYTHON || (used && is_same_file(own, used)))
        return NULL;
    auto_free char *prefix = find_prefix(language, own);
    if (!prefix || toolchains_is_too_wide(prefix))
        return xformat(
            "%s is on your PATH, but sandboxes do not see it. Install it as DIR/bin/%s in "
            "a directory of its own, and add --toolchain DIR",
            own, name);
    auto_free char *command = xformat("%s/bin/%s", prefix, name);
    if (used ? is_same_file(command, used) : !strcmp(prefix, "/usr"))
        return NULL;
    const char *quote = strpbrk(prefix, " \t()&;$") ? "'" : "";
    return xformat("%s is on your PATH. To run that one, add --toolchain %s%s%s", own, quote,
                   prefix, quote);
}

static void check_language(const struct language *language)
{
    bool is_installed = language_confirm(language);
    auto_free char *advice = advise_on_toolchain(language);
    const char *needed = language->package ? language->package : language->installation.missing;
    if (is_installed)
        say(HEALTHY, language->name, "%s, %s%s%s", language->installation.version,
            language_tool(language), advice ? ". " : "", advice ? advice : "");
    else if (language->warm_start == WARM_START_PYTHON)
        say(BROKEN, language->name, "%s does not run in a sandbox; name another with --python.",
            config.python);
    else if (advice)
        say(LACKING, language->name, "Install %s. Or: %s", needed, advice);
    else
        say(LACKING, language->name, "Install %s, or name its place with --toolchain.", needed);
}

/* The script prints what is missing and how to mend that, or nothing if all is well. */
static void check_python(const char *subject, const char *script, const char *if_well)
{
    auto_command struct command_line command = COMMAND_INIT;
    python_site_set_command(NULL, false, "-c", &command);
    strings_add(&command.argv, script);
    strings_add(&command.argv, config.python);
    struct limits limits = limits_default();
    struct outcome outcome;
    outcome_init(&outcome);
    launch_own(&command, &limits, &outcome);
    const struct buffer *lack = &outcome.output[STREAM_STDOUT];
    if (outcome.status != STATUS_SUCCEEDED)
        say(BROKEN, subject, "%s", buffer_bytes(&outcome.error.message).data);
    else
        say(lack->size ? LACKING : HEALTHY, subject, "%s", lack->size ? lack->data : if_well);
    outcome_free(&outcome);
}

static void check_python_packages(void)
{
    check_python("libraries", "from _cordon import doctor; doctor.check_libraries()",
                 "numpy, pandas, matplotlib and the other usual ones");
    check_python("sessions", "from _cordon import doctor; doctor.check_sessions()",
                 "IPython and cloudpickle");
}

static void check_network(void)
{
    struct error err;
    if (!config.allow_hosts.count && !config.allow_packages) {
        say(HEALTHY, "network", "none. --allow-host and --allow-packages let sandboxes out.");
        return;
    }
    auto_buffer struct buffer hosts = {0};
    add_pattern_list(&hosts, network_service_ceiling());
    if (gateway_start(0, &err) < 0 || runtimes_try_uplink(&err) < 0)
        say(BROKEN, "network", "%s", err.message);
    else
        say(HEALTHY, "network", "requests may ask for %s; packages are %s",
            hosts.size ? hosts.data : "no host", config.allow_packages ? "allowed" : "not allowed");
    gateway_stop();
}

static void check_packages(void)
{
    static const struct {
        const char *name, *test, *lack;
    } tools[] = {
        {"pip", "python3 -c 'import importlib.util as u; exit(not u.find_spec(\"pip\"))'",
         "`python -m pip` will not work. Install python3-pip."},
        {"npm", "command -v npm", "Programs have no npm. Install npm."},
    };
    struct error err;
    auto_indexes struct indexes indexes = {0};
    if (!config.allow_packages || indexes_read(&indexes, &err) < 0) /* That was reported above. */
        return;
    auto_buffer struct buffer places = {0};
    indexes_describe(&indexes, &places);
    say(HEALTHY, "packages", "%s", places.data);
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        auto_command struct command_line command = COMMAND_INIT;
        strings_add(&command.argv, "sh");
        strings_add(&command.argv, "-c");
        strings_add(&command.argv, tools[i].test);
        struct limits limits = limits_default();
        struct outcome outcome;
        outcome_init(&outcome);
        launch_own(&command, &limits, &outcome);
        if (outcome.status != STATUS_SUCCEEDED)
            say(LACKING, tools[i].name, "%s", tools[i].lack);
        outcome_free(&outcome);
    }
}

static void check_model(void)
{
    struct error err;
    if (!config.llm_url)
        say(HEALTHY, "llm", "none: rules alone judge code. --llm-url adds a model.");
    else if (analysis_probe_llm(&err) < 0)
        say(BROKEN, "llm", "%s. Check --llm-url, --llm-model and CORDON_LLM_API_KEY.", err.message);
    else
        say(HEALTHY, "llm", "%s gave a verdict", config.llm_model);
}

static void check_server(const struct examination *found)
{
    enum { MAX_CLOCK_LEAD_MS = 1000, CONNECTIONS_OF_REPLICA = 7 };
    if (!found->syncs_commits)
        say(LACKING, "database",
            "PostgreSQL %s has fsync off, so a power cut can damage it. Turn fsync on.",
            found->version);
    else
        say(HEALTHY, "database", "PostgreSQL %s", found->version);
    bool has_room = found->connections + CONNECTIONS_OF_REPLICA <= found->max_connections;
    say(has_room ? HEALTHY : LACKING, "connections", "%" PRId64 " of %" PRId64 " are in use%s",
        found->connections, found->max_connections,
        has_room ? "" : ", which leaves too few for another replica. Raise max_connections.");
    int64_t lead_ms = found->clock_lead_us / 1000;
    if (imaxabs(lead_ms) <= MAX_CLOCK_LEAD_MS)
        say(HEALTHY, "clock", "within a second of the database's");
    else
        say(LACKING, "clock",
            "This host is %jd ms %s the database, which moves sessions' "
            "deadlines. Run NTP on both.",
            imaxabs(lead_ms), lead_ms > 0 ? "ahead of" : "behind");
}

static void check_schema(const struct examination *found)
{
    if (found->migrations > 0)
        say(HEALTHY, "schema", "version %d", found->migrations);
    else if (found->migrations == -EBUSY)
        say(HEALTHY, "schema", "an older version's, which the first replica of this one migrates");
    else if (found->migrations < 0)
        say(BROKEN, "schema", "%s", found->schema_fault.message);
    else if (found->may_create)
        say(HEALTHY, "schema", "none yet. The first replica creates it.");
    else
        say(BROKEN, "schema",
            "There is none, and this role may not create tables. Make it the database's owner, or "
            "grant it CREATE on a schema in its search_path.");
}

static int keep_waiting(__attribute__((unused)) void *context,
                        __attribute__((unused)) bool has_traffic,
                        __attribute__((unused)) struct error *err)
{
    return 0;
}

/* It greets the replica as another would before forwarding a request. */
static void check_peer(const struct peer *peer)
{
    struct error err;
    struct link *link = NULL;
    if (link_open(peer, (struct patience){keep_waiting}, &link, &err) < 0) {
        say(BROKEN, "replica",
            "%s at %s: %s. Check its --advertise and --listen, the firewall, and for https its "
            "certificate.",
            peer->name, peer->url, err.message);
        return;
    }
    link_close(link, false);
    say(HEALTHY, "replica", "%s answers at %s", peer->name, peer->url);
}

static void check_database(void)
{
    struct error err;
    auto_examination struct examination found = {0};
    int r = pg_examine(&found, &err);
    if (r < 0) {
        say(BROKEN, "database", "%s%s", err.message,
            r == -ENOTCONN
                ? ". Check CORDON_DATABASE_URL, and the server's listen_addresses and pg_hba.conf."
                : "");
        return;
    }
    check_server(&found);
    check_schema(&found);
    if (found.seal < 0) {
        say(BROKEN, "seal", "%s. Without it, no replica can be tried.", found.seal_fault.message);
        return;
    }
    say(HEALTHY, "seal",
        found.seal ? "CORDON_SEAL_KEY is the database's key"
                   : "The database has no key yet, and will take the first replica's.");
    const struct peer *peers = (const void *)found.peers.data;
    for (size_t i = 0; i < found.peers.size / sizeof *peers; i++)
        check_peer(&peers[i]);
}

static int examine(void)
{
    struct error err;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    config.start = START_COLD;
    if (runtimes_start_without_data(&err) < 0) {
        say(BROKEN, "sandbox", "%s", err.message);
    } else {
        check_protections();
        check_network();
        check_packages();
        for (const struct language *each = languages_first(); each; each = each->next)
            check_language(each);
        if (language_is_installed(language_default()))
            check_python_packages();
        runtimes_stop();
    }
    check_model();
    if (store_is_shared())
        check_database();
    return anything_broken;
}

int command_doctor(int argc, char **argv)
{
    struct error err;
    int r = flags_parse(config_flags, argc, argv, NULL, &err);
    if (r != 0)
        return command_explain(r, "cordon doctor [the flags of serve]", config_flags, &err);
    if (config_complete(&err) < 0 || network_ceiling_load(&err) < 0)
        return command_fail(&err);
    return examine();
}
