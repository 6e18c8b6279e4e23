/* `cordon doctor` tries each protection and the model, and says how to mend what is missing. */
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "analysis/analysis.h"
#include "api/cli/commands.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "host/isolation.h"
#include "host/toolchains.h"
#include "languages/launch.h"
#include "languages/runtimes.h"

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
    say(HEALTHY, "namespaces", "user, PID, mount, network, IPC, UTS and cgroup; a read-only root");
    say(HEALTHY, "seccomp", "an allowlist of system calls");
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

static void check_languages(void)
{
    for (const struct language *language = languages_first(); language; language = language->next) {
        const struct strings *command =
            language->compile.count ? &language->compile : &language->run;
        if (language_is_installed(language))
            say(HEALTHY, language->name, "%s, %s", language->installation.version,
                command->items[0]);
        else if (language->warm_start == WARM_START_PYTHON)
            say(BROKEN, language->name, "%s does not run in a sandbox; name another with --python.",
                config.python);
        else
            say(LACKING, language->name, "Install %s, or name its place with --toolchain.",
                language->package ? language->package : language->installation.missing);
    }
}

static void check_libraries(void)
{
    static const char script[] =
        "from importlib.util import find_spec\n"
        "names = 'numpy pandas matplotlib scipy sympy requests PIL jinja2 yaml'.split()\n"
        "print(*(name for name in names if not find_spec(name)), end='')";
    auto_command struct command_line command = COMMAND_INIT;
    strings_add(&command.argv, toolchains_python());
    strings_add(&command.argv, "-c");
    strings_add(&command.argv, script);
    struct limits limits = limits_default();
    struct outcome outcome;
    outcome_init(&outcome);
    launch_own(&command, &limits, &outcome);
    const struct buffer *absent = &outcome.output[STREAM_STDOUT];
    if (outcome.status != STATUS_SUCCEEDED)
        say(BROKEN, "libraries", "%s", buffer_bytes(&outcome.error.message).data);
    else if (absent->size)
        say(LACKING, "libraries", "%s. Install them for %s, or use an environment.", absent->data,
            config.python);
    else
        say(HEALTHY, "libraries", "numpy, pandas, matplotlib and the other usual ones");
    outcome_free(&outcome);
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

static int examine(void)
{
    struct error err;
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGCHLD, SIG_DFL);
    config.start = START_COLD;
    if (runtimes_start(&err) < 0) {
        say(BROKEN, "sandbox", "%s", err.message);
    } else {
        check_protections();
        check_languages();
        if (language_is_installed(language_default()))
            check_libraries();
        runtimes_stop();
    }
    check_model();
    return anything_broken;
}

int command_doctor(int argc, char **argv)
{
    struct error err;
    int r = flags_parse(config_flags, argc, argv, NULL, &err);
    if (r != 0)
        return command_explain(r, "cordon doctor [the flags of serve]", config_flags, &err);
    return config_complete(&err) < 0 ? command_fail(&err) : examine();
}
