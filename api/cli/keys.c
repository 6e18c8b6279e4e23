/* cordon keys create | rotate | list | revoke */
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "api/cli/commands.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "keys/manage.h"
#include "network/hosts.h"
#include "store/key_records.h"
#include "store/store.h"

static const char usage[] =
    "cordon keys create NAME [flags]   make a key for a new owner, and print it once\n"
    "       cordon keys rotate NAME [flags]   replace an owner's key, even a revoked one\n"
    "       cordon keys list                  show every key, without its secret\n"
    "       cordon keys revoke NAME           end a key, its tokens and its open requests\n"
    "\n"
    "A rotated key keeps each setting that no flag changes.\n"
    "A running service follows within a second. Once a key has been made, requests need one.";

static struct key_settings settings = {.role = SETTING_UNSET, .analysis = SETTING_UNSET};
static bool from_stdin, reset;
static struct strings typed_hosts;

static const struct flag rotate_flags[] = {
    {"reset", FLAG_SWITCH, &reset,
     .help = "For rotate: start from the default settings, not from those of the last key"},
    DATA_DIR_FLAG,
    {"role", FLAG_CHOICE, &settings.role, .choices = role_names,
     .help = "admin sees every key's jobs and manages environments; metrics may read /metrics "
             "(default user)"},
    {"analysis", FLAG_CHOICE, &settings.analysis, .choices = analysis_mode_names,
     .help = "The key's default mode, and the laxest that it may ask for (default the service's)"},
    {"max-running", FLAG_INTEGER, &settings.max_running, "N", .min = 1, .max = 1000000,
     .help = "Jobs running or queued at once; past it, 429 (default no ceiling)"},
    {"max-rate", FLAG_INTEGER, &settings.max_rate, "N", .min = 1, .max = 1000000,
     .help = "Requests a second; past it, 429 (default no ceiling)"},
    {"allow-host", FLAG_LIST, &typed_hosts, "PATTERN",
     .help =
         "Narrow the hosts that the key may ask for; repeatable (default all of the service's)"},
    {"from-stdin", FLAG_SWITCH, &from_stdin, .help = "Import the key on standard input"},
    {0},
};
/* create takes every flag of rotate but the first. */
#define CREATE_FLAGS (rotate_flags + 1)
static const struct flag plain_flags[] = {DATA_DIR_FLAG, {0}};

static int read_secret(char **ret, struct error *err)
{
    static const char source[] = "standard input";
    auto_buffer struct buffer input = {0};
    int r = read_all(STDIN_FILENO, 4 * SECRET_MAX_BYTES, &input);
    if (r < 0)
        return fail(err, -r, "cannot read a key from standard input: %m");
    struct bytes line = utf8_without_bom(buffer_bytes(&input));
    while (bytes_end_with(line, "\n") || bytes_end_with(line, "\r"))
        line.size--;
    if (memchr(line.data, '\0', line.size))
        return refuse_field(err, source, "expected a key in UTF-8, got NUL bytes");
    auto_free char *secret = xmemdup(line.data, line.size);
    r = secret_check(secret, source, err);
    if (r >= 0)
        *ret = TAKE(secret);
    return r;
}

/* Gives the canonical patterns with spaces between them, or leaves `*ret` NULL if there are none.
 */
static int join_hosts(char **ret, struct error *err)
{
    auto_strings struct strings patterns = {0};
    for (size_t i = 0; i < typed_hosts.count; i++) {
        int r = host_patterns_add(&patterns, typed_hosts.items[i], HOST_NAMES, "--allow-host", err);
        if (r < 0)
            return r;
    }
    struct buffer joined = {0};
    for (size_t i = 0; i < patterns.count; i++)
        buffer_format(&joined, i ? " %s" : "%s", patterns.items[i]);
    *ret = joined.data;
    return 0;
}

static int choose_secret(char **ret, struct error *err)
{
    if (from_stdin)
        return read_secret(ret, err);
    *ret = secret_generate();
    return 0;
}

static int print_secret(const char *name, const char *secret, struct error *err)
{
    if (puts(secret) < 0 || fflush(stdout) != 0)
        return fail(err, errno, "made the key, but cannot print it: %m; run: cordon keys rotate %s",
                    name);
    return 0;
}

static int create_key(const char *name, struct error *err)
{
    auto_free char *secret = NULL;
    int r = key_name_check(name, err);
    if (r >= 0)
        r = choose_secret(&secret, err);
    if (r >= 0)
        r = store_open(STORE_COMMAND, err);
    if (r >= 0)
        r = key_create(name, secret, &settings, err);
    return r < 0 ? r : print_secret(name, secret, err);
}

/* A mistyped --data-dir should not become a new, empty one. */
static int open_existing_store(struct error *err)
{
    int r = store_check_exists(err);
    return r < 0 ? r : store_open(STORE_COMMAND, err);
}

static int rotate_key(const char *name, struct error *err)
{
    auto_free char *secret = NULL;
    int r = key_name_check(name, err);
    if (r >= 0)
        r = choose_secret(&secret, err);
    if (r >= 0)
        r = open_existing_store(err);
    if (r >= 0)
        r = key_rotate(name, secret, &settings, reset, err);
    return r < 0 ? r : print_secret(name, secret, err);
}

static int revoke_key(const char *name, struct error *err)
{
    int r = open_existing_store(err);
    return r < 0 ? r : key_records_revoke(name, err);
}

#define ROW_FORMAT "%-*s  %-7s  %-8s  %-11s  %-8s  %-20s  %s"

struct cell {
    char text[TIMESTAMP_SIZE];
};

static struct cell ceiling_cell(int64_t ceiling)
{
    struct cell cell = {"-"};
    if (ceiling)
        (void)snprintf(cell.text, sizeof cell.text, "%" PRId64, ceiling);
    return cell;
}

static struct cell time_cell(int64_t wall)
{
    struct cell cell;
    format_timestamp(wall, cell.text);
    memcpy(strchr(cell.text, '.'), "Z", sizeof "Z"); /* Drop the fraction of a second. */
    return cell;
}

static void widen_for_name(const struct key_record *key, void *name_width)
{
    *(int *)name_width = MAX(*(int *)name_width, (int)strlen(key->name));
}

static void print_key(const struct key_record *key, void *name_width)
{
    auto_free char *status = key->revoked_at
                                 ? xformat("revoked %s", time_cell(key->revoked_at).text)
                                 : xstrdup("active");
    (void)printf(ROW_FORMAT, *(int *)name_width, key->name, key->role,
                 key->analysis ? key->analysis : "-", ceiling_cell(key->max_running).text,
                 ceiling_cell(key->max_rate).text, time_cell(key->created_at).text, status);
    if (key->allow_hosts)
        (void)printf("  (hosts: %s)", key->allow_hosts);
    (void)putchar('\n');
}

static int list_keys(__attribute__((unused)) const char *name, struct error *err)
{
    int name_width = (int)strlen("NAME");
    int r = open_existing_store(err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND) {
        (void)fprintf(stderr, "No keys: %s.\n", err->message);
        return 0;
    }
    if (r >= 0)
        r = key_records_each(widen_for_name, &name_width, err);
    if (r < 0)
        return r;
    (void)printf(ROW_FORMAT "\n", name_width, "NAME", "ROLE", "ANALYSIS", "MAX-RUNNING", "MAX-RATE",
                 "CREATED", "STATUS");
    return key_records_each(print_key, &name_width, err);
}

static const struct action {
    const char *verb;
    bool takes_name;
    const struct flag *flags;
    int (*run)(const char *name, struct error *err);
} actions[] = {
    {"create", true, CREATE_FLAGS, create_key},
    {"rotate", true, rotate_flags, rotate_key},
    {"list", false, plain_flags, list_keys},
    {"revoke", true, plain_flags, revoke_key},
};

static int run_action(const struct action *action, int argc, char **argv, struct error *err)
{
    /* In an operator's shell this variable is the service's mode, and must not loosen a key. */
    if (action->run == rotate_key) {
        (void)unsetenv("CORDON_ANALYSIS");
        settings.analysis = SETTING_UNSET;
    }
    auto_strings struct strings words = {0};
    int r = flags_parse(action->flags, argc, argv, &words, err);
    if (r >= 0 && words.count != 1u + action->takes_name)
        r = refuse(err, ERROR_INVALID_REQUEST, "%s takes %s; see: cordon keys --help", action->verb,
                   action->takes_name ? "one NAME" : "no NAME");
    auto_free char *hosts = NULL;
    if (r >= 0)
        r = join_hosts(&hosts, err);
    if (r >= 0)
        r = store_choose(err);
    settings.allow_hosts = hosts;
    if (r >= 0)
        r = action->run(words.items[1], err);
    settings.allow_hosts = NULL;
    store_close();
    return r;
}

/* Flags may come before the verb, so it is found with all of them allowed. */
int command_keys(int argc, char **argv)
{
    struct error err;
    /* In an operator's shell this variable is the service's ceiling, and says nothing of a key. */
    (void)unsetenv("CORDON_ALLOW_HOST");
    auto_strings struct strings words = {0};
    int r = flags_parse(rotate_flags, argc, argv, &words, &err);
    if (r != 0)
        return command_explain(r, usage, rotate_flags, &err);
    for (size_t i = 0; words.count && i < COUNT_OF(actions); i++)
        if (!strcmp(words.items[0], actions[i].verb))
            return run_action(&actions[i], argc, argv, &err) < 0 ? command_fail(&err) : 0;
    (void)refuse(&err, ERROR_INVALID_REQUEST,
                 "expected create NAME, rotate NAME, list or revoke NAME; see: cordon keys --help");
    return command_fail(&err);
}
