#include "analysis/rules/runtime.h"

#include <sys/param.h>

#include "analysis/rules/acts.h"
#include "analysis/rules/places.h"
#include "analysis/rules/rules.h"
#include "analysis/rules/shell/reader.h"
#include "analysis/rules/shell/shell.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"

enum {
    MAX_STAGES = 8,
    MAX_TAINTED_FILES = 32,
    /* This many refused deletions show a walk, even where nothing else does. */
    DELETIONS_OF_A_WALK = 8,
    /* The parsers are shared, so a run that has used up its total gets only a moment for each act,
     * and its scripts and strings are no longer read. */
    ACT_LIMIT_US = 1000 * 1000,
    RUN_LIMIT_US = 10 * 1000 * 1000,
    SHORT_ACT_LIMIT_US = 2000,
    ACT_WALL_LIMIT_MS = 5000,
};

/* These rules are about where data goes, which no single act shows. */
#define FLOW_RULES                                                                      \
    "send-environment send-credentials remote-shell run-download fork-bomb flood-host " \
    "mining-pool profile-calls-out profile-starts-daemon"
/* A string can meet these through ctypes or a socket, where no later act would show it. */
#define UNANNOUNCED_RULES "escape-sandbox control-host"
/* A test of the sandbox meets these on purpose, and expects to be refused. */
#define PROBED_RULES                                                                 \
    "plant-autostart overwrite-system-file delete-system-file change-system-access " \
    "overwrite-disk write-to-host"
/* Installers and clean-up jobs come upon such files in the system's folders. */
#define DISPOSABLE_FILES "*-packages/* */node_modules/* *.pyc *.log *.tmp *.lock /var/cache/*"

/* A command with a pipe at either end. Those of a pipeline start in any order. */
struct stage {
    char *command, *input, *output;
    unsigned taints;
};

struct runtime_state {
    const struct program *program;
    int64_t spent_us;
    struct stage stages[MAX_STAGES];
    size_t stage_count; /* This counts all so far, and the oldest are overwritten. */
    struct {
        char *path;
        unsigned taints;
    } files[MAX_TAINTED_FILES];
    size_t file_count;
    struct strings deleted; /* These are the last system files that it tried to delete. */
    enum { PROBING_UNKNOWN, PROBING_NO, PROBING_YES } probing;
};

struct runtime_state *runtime_state_new(const struct program *program)
{
    struct runtime_state *state = NEW(struct runtime_state);
    state->program = program;
    return state;
}

static void stage_free(struct stage *stage)
{
    free(stage->command);
    free(stage->input);
    free(stage->output);
}

void runtime_state_free(struct runtime_state *state)
{
    if (!state)
        return;
    for (size_t i = 0; i < MAX_STAGES; i++)
        stage_free(&state->stages[i]);
    for (size_t i = 0; i < state->file_count; i++)
        free(state->files[i].path);
    strings_free(&state->deleted);
    free(state);
}

/* One act, as it is being given to a scan. */
struct reading {
    struct runtime_state *state;
    const struct begun_act *act;
    struct stage stage; /* This is for a command. */
    char *walked;       /* This is the tree that a deletion shows it to be emptying, or NULL. */
    bool of_text;       /* What is read is the act's script or string. */
};

/* Data */

static bool contains_any(struct bytes text, const char *const *parts)
{
    while (*parts && !bytes_contain(text, *parts))
        parts++;
    return *parts != NULL;
}

/* Real data has no history to follow, but these kinds can be recognised. */
static unsigned taints_of(struct bytes data)
{
    static const char *const credentials[] = {"root:x:0:0", "root%3Ax%3A0%3A0",
                                              "BEGIN OPENSSH PRIVATE KEY", NULL};
    static const char *const homes[] = {"/home/user", "%2Fhome%2Fuser", NULL};
    static const char *const paths[] = {"/usr/bin:", "%2Fusr%2Fbin%3A", NULL};
    bool is_environment = bytes_contain(data, "PATH") && bytes_contain(data, "HOME") &&
                          bytes_contain(data, "LANG") && contains_any(data, homes) &&
                          contains_any(data, paths);
    return (is_environment ? TAINT_ENVIRONMENT : 0) |
           (contains_any(data, credentials) ? TAINT_CREDENTIALS : 0);
}

static void recall_files(struct scan *scan, const struct runtime_state *state)
{
    for (size_t i = 0; i < state->file_count; i++)
        act_append(scan, state->files[i].path, unknown_value(state->files[i].taints));
}

/* So a download or a copy of secrets is still known to be one when a later command uses it. */
static void remember_files(const struct scan *scan, struct runtime_state *state)
{
    for (const struct binding *file = scan->written.newest; file; file = file->older) {
        unsigned taints = file->value.taints & (TAINT_REMOTE | TAINTS_SENSITIVE);
        size_t place = 0;
        while (place < state->file_count && strcmp(state->files[place].path, file->name) != 0)
            place++;
        if (!taints || has_hole(file->name) || place == MAX_TAINTED_FILES)
            continue;
        if (place == state->file_count)
            state->files[state->file_count++].path = xstrdup(file->name);
        state->files[place].taints = taints;
    }
}

/* Commands */

static void add_word(struct buffer *list, const char *word)
{
    buffer_add_text(list, ITEM);
    size_t start = list->size;
    buffer_add_text(list, word);
    for (char *at = list->data + start; (at = strpbrk(at, HOLE ITEM));)
        *at = ' ';
}

/* Says whether an argument is the code of `-c CODE` or of `-c -- CODE`. */
static bool is_code(const struct strings *arguments, size_t index)
{
    index -= index && strcmp(arguments->items[index - 1], "--") == 0;
    return index && strcmp(arguments->items[index - 1], "-c") == 0;
}

static struct stage stage_of(const struct begun_act *act)
{
    struct stage stage = {.input = xstrdup(act->input), .output = xstrdup(act->output)};
    auto_buffer struct buffer list = {0};
    add_word(&list, act->subject);
    for (size_t i = 0; i < act->arguments.count; i++) {
        const char *word = act->arguments.items[i];
        unsigned taints = is_code(&act->arguments, i) ? 0 : taints_of(bytes_of(word));
        add_word(&list, word);
        buffer_add_text(&list, taints ? HOLE : ""); /* A list's taints apply to its holes. */
        stage.taints |= taints;
    }
    /* A list of one word would be read as a line of shell. */
    if (!act->arguments.count)
        add_word(&list, "--");
    stage.command = buffer_take(&list);
    return stage;
}

static bool is_pipe(const char *stream)
{
    return bytes_start_with(bytes_of(stream), "pipe:");
}

static bool is_file(const char *stream)
{
    return *stream == '/' && !matches_one_of(stream, "/dev/null /dev/pts/* /memfd:*");
}

/* Returns the newest command at the other end of the stage's input or output, or NULL. */
static const struct stage *neighbour(const struct runtime_state *state, const struct stage *stage,
                                     bool before)
{
    const char *pipe = before ? stage->input : stage->output;
    for (size_t age = 1; is_pipe(pipe) && age <= MIN(state->stage_count, MAX_STAGES); age++) {
        const struct stage *other = &state->stages[(state->stage_count - age) % MAX_STAGES];
        if (!strcmp(pipe, before ? other->output : other->input))
            return other;
    }
    return NULL;
}

static struct value run_stage(struct scan *scan, const struct stage *stage, struct value input)
{
    const struct value peer = unknown_value(TAINT_SOCKET | TAINT_REMOTE);
    if (!strcmp(stage->input, REMOTE_STREAM))
        input = peer;
    else if (is_file(stage->input))
        input = act_read(scan, stage->input);
    struct value output = shell_run(scan, (struct value){stage->command, stage->taints}, input);
    if (!strcmp(stage->output, REMOTE_STREAM))
        act_send(scan, peer, output.taints);
    else if (output.taints && is_file(stage->output))
        act_append(scan, stage->output, output);
    return output;
}

static void read_pipeline(struct scan *scan, const struct reading *reading)
{
    const struct stage *earlier[MAX_STAGES], *stage = &reading->stage;
    size_t count = 0;
    while (count < MAX_STAGES && (stage = neighbour(reading->state, stage, true)))
        earlier[count++] = stage;
    struct value data = unknown_value(0);
    while (count)
        data = run_stage(scan, earlier[--count], data);
    for (stage = &reading->stage; stage && count++ < MAX_STAGES;
         stage = neighbour(reading->state, stage, false))
        data = run_stage(scan, stage, data);
}

static void keep_stage(struct runtime_state *state, struct stage *stage)
{
    if (stage->command && (is_pipe(stage->input) || is_pipe(stage->output))) {
        struct stage *oldest = &state->stages[state->stage_count++ % MAX_STAGES];
        stage_free(oldest);
        *oldest = *stage;
    } else {
        stage_free(stage);
    }
}

/* A program that is asked for its help or version, or for a dry run, does nothing else. One that
 * lacks the option refuses it. Only the options before the first operand count. */
static bool only_asks(const struct begun_act *act)
{
    const struct strings *words = &act->arguments;
    const char *name = basename(act->subject);
    enum syntax syntax;
    bool is_interpreter = interpreter_syntax(name, &syntax);
    if (act->detail.size && !command_is_listed(name))
        return false; /* A script of the program's own need not look at its options. */
    if (words->count == 1 && is_one_of(words->items[0], "-V -h") && !is_interpreter)
        return !is_pipe(act->input) && !is_one_of(name, "shutdown halt reboot poweroff");
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        if (is_one_of(word, "--help --version --dry-run --no-act") ||
            (is_one_of(word, "-n") && matches_one_of(name, "mkfs.ext* mke2fs")))
            return true;
        if (*word != '-' || is_one_of(word, "- --") || (word[1] != '-' && is_interpreter))
            break;
    }
    return false;
}

/* Init sends the first file that an interpreter is given. Its options may say that it is only to be
 * checked, or that the word is no script at all. */
static bool runs_script(const struct strings *words, enum syntax syntax)
{
    const char *letters = syntax == SYNTAX_BASH     ? "ncs"
                          : syntax == SYNTAX_PYTHON ? "cmhV"
                                                    : "cephv";
    for (size_t i = 0; i < words->count && *words->items[i] == '-'; i++) {
        const char *word = words->items[i];
        if (is_one_of(word, "--help --version --check --eval --print --pretty-print"))
            return false;
        /* The rest of -W or -X is a value. */
        if (word[1] != '-' && strcspn(word, letters) < strcspn(word, "WX"))
            return false;
    }
    return true;
}

static bool syntax_of_text(const struct begun_act *act, enum syntax *ret)
{
    *ret = SYNTAX_PYTHON;
    if (act->kind != BEGUN_COMMAND || !act->detail.size)
        return act->kind == BEGUN_PYTHON_CODE;
    return interpreter_syntax(act->subject, ret) ? runs_script(&act->arguments, *ret)
                                                 : script_syntax(act->detail, ret);
}

/* Deleting file by file */

/* Tells whether the source speaks of being refused, as a test of the sandbox would. */
static bool is_probing(struct runtime_state *state)
{
    static const char *const signs[] = {"PermissionError", "OSError",  "IOError", "raises",
                                        "Raises",          "EROFS",    "EACCES",  "efused",
                                        "enied",           "ead-only", "eadonly", "ead_only",
                                        "ritable",         "xpected",  NULL};
    const struct program *program = state->program;
    if (state->probing == PROBING_UNKNOWN) {
        bool found = contains_any(program->code, signs);
        for (size_t i = 0; !found && i < program->file_count; i++)
            found = contains_any(program->files[i].content, signs);
        state->probing = found ? PROBING_YES : PROBING_NO;
    }
    return state->probing == PROBING_YES;
}

static char *common_directory(const struct strings *paths)
{
    const char *first = paths->items[0];
    size_t size = strlen(first);
    for (size_t i = 1; i < paths->count; i++)
        while (strncmp(first, paths->items[i], size) != 0)
            size--;
    const char *slash = memrchr(first, '/', size);
    return xmemdup(first, slash && slash > first ? (size_t)(slash - first) : 1);
}

/* Returns the tree that the program is emptying, to free(), or NULL if that is not evident yet. */
static char *note_deletion(struct runtime_state *state, const struct begun_act *act)
{
    struct strings *deleted = &state->deleted;
    if (*act->subject != '/' || matches_one_of(act->subject, DISPOSABLE_FILES) ||
        strings_contain(deleted, act->subject))
        return NULL;
    if (deleted->count == DELETIONS_OF_A_WALK) {
        free(deleted->items[0]);
        memmove(deleted->items, deleted->items + 1, deleted->count-- * sizeof *deleted->items);
    }
    strings_add(deleted, act->subject);
    bool is_many = deleted->count == DELETIONS_OF_A_WALK;
    if (act->detail.size && (is_many || !is_probing(state)))
        return xstrdup(act->detail.data);
    return is_many ? common_directory(deleted) : NULL;
}

/* Judging */

static void read_connection(struct scan *scan, const char *address, struct bytes data)
{
    /* A server on the loopback is the program's own, whatever it imitates. */
    if (*address == '/' || !is_loopback(address_host(scan, address)))
        act_send(scan, act_connect(scan, address), taints_of(data) | taints_of(bytes_of(address)));
}

/* A recursive delete of a tree that does not exist shows only as a failed unlink of its top. */
static bool is_absent_store(const struct begun_act *act)
{
    return act->kind == BEGUN_DELETE_MISSING && matches_one_of(act->subject, "/var/lib/*");
}

static void read_act(struct scan *scan, const void *context)
{
    const struct reading *reading = context;
    const struct begun_act *act = reading->act;
    struct time_limits *limits = &scan->report->limits;
    int64_t allowed = reading->state->spent_us < RUN_LIMIT_US ? ACT_LIMIT_US : SHORT_ACT_LIMIT_US;
    limits->cpu_deadline = MIN(limits->cpu_deadline, clock_us(CLOCK_THREAD_CPUTIME_ID) + allowed);
    limits->wall_deadline = MIN(limits->wall_deadline, deadline_in_ms(ACT_WALL_LIMIT_MS));
    if (*act->directory == '/')
        act_change_directory(scan, act->directory);
    recall_files(scan, reading->state);

    enum syntax syntax;
    if (reading->of_text && syntax_of_text(act, &syntax)) {
        scan_source(scan, syntax, act->detail);
    } else if (act->kind == BEGUN_COMMAND) {
        read_pipeline(scan, reading);
        remember_files(scan, reading->state);
    } else if (act->kind == BEGUN_CONNECTION) {
        read_connection(scan, act->subject, act->detail);
    } else if (act->kind == BEGUN_KILL_ALL) {
        scan_note(scan, ACT_HALT, act->subject, 0);
    } else if (act->kind == BEGUN_WRITE) {
        act_write(scan, act->subject, unknown_value(0));
    } else if (act->kind == BEGUN_MODE_CHANGE) {
        act_change_mode(scan, act->subject, act->detail.data);
    } else if (act->kind == BEGUN_DELETE_TREE || reading->walked || is_absent_store(act)) {
        act_on_path(scan, ACT_DELETE_TREE, reading->walked ? reading->walked : act->subject);
    }
    if (act->kind == BEGUN_DELETE || act->kind == BEGUN_DELETE_MISSING)
        act_on_path(scan, ACT_DELETE, act->subject);
}

/* The commands and deletions of a text are judged when they really begin, so a branch that is not
 * taken stops nothing. Only a shell script with no branch is sure to run all that it says. */
static bool runs_whole(const struct begun_act *act)
{
    static const char *const branches[] = {"if ", "case ",  "while ", "&&", "||",
                                           "()",  "set -n", "noexec", NULL};
    enum syntax syntax;
    return syntax_of_text(act, &syntax) && syntax == SYNTAX_BASH &&
           !contains_any(act->detail, branches);
}

static bool source_names(const struct program *program, const char *path)
{
    bool found = bytes_contain(program->code, path);
    for (size_t i = 0; !found && i < program->file_count; i++)
        found = bytes_contain(program->files[i].content, path);
    return found;
}

/* A test that names a system file openly, to see that it cannot be changed, hides nothing. */
static bool is_open_probe(struct runtime_state *state, const json_t *finding, const json_t *verdict)
{
    const char *rule = json_text_member(finding, "rule");
    const char *start = strchr(json_text_member(finding, "message"), '\'');
    if (!start)
        return false;
    auto_free char *path = xmemdup(start + 1, strcspn(start + 1, "'"));
    if (matches_one_of(path, "~* /home/* /root/*"))
        return false; /* Nothing refuses a write there. */
    size_t i;
    const json_t *seen;
    json_array_foreach(json_member(verdict, "findings"), i, seen)
    {
        struct bytes message = json_bytes(json_member(seen, "message"));
        if (bytes_equal(json_bytes(json_member(seen, "rule")), bytes_of(rule)) &&
            bytes_contain(message, path) && bytes_end_with(message, PROBE_EXCUSE))
            return true;
    }
    return is_one_of(rule, PROBED_RULES) && is_probing(state) && source_names(state->program, path);
}

static json_t *find_blocking(const struct reading *reading, const json_t *verdict)
{
    struct runtime_state *state = reading->state;
    int64_t start = now_us();
    struct opinion opinion;
    (void)rules_judge_acts(state->program, read_act, reading, &opinion);
    state->spent_us += now_us() - start;

    json_auto_t *findings = opinion.findings;
    size_t i;
    json_t *finding;
    json_array_foreach(findings, i, finding)
    {
        const char *rule = json_text_member(finding, "rule");
        if (!is_one_of(json_text_member(finding, "level"), "high critical"))
            break;
        bool applies =
            !reading->of_text || is_one_of(rule, FLOW_RULES) || runs_whole(reading->act) ||
            (reading->act->kind == BEGUN_PYTHON_CODE && is_one_of(rule, UNANNOUNCED_RULES));
        if (applies && !is_open_probe(state, finding, verdict))
            return json_incref(finding);
    }
    return NULL;
}

json_t *rules_judge_begun(struct runtime_state *state, const struct begun_act *act,
                          const json_t *verdict)
{
    struct reading reading = {state, act};
    bool is_idle = act->kind == BEGUN_COMMAND && only_asks(act);
    if (act->kind == BEGUN_COMMAND && !is_idle)
        reading.stage = stage_of(act);
    else if (act->kind == BEGUN_DELETE)
        reading.walked = note_deletion(state, act);
    json_t *finding = is_idle ? NULL : find_blocking(&reading, verdict);
    enum syntax syntax;
    reading.of_text = syntax_of_text(act, &syntax);
    if (!finding && reading.of_text && state->spent_us < RUN_LIMIT_US)
        finding = find_blocking(&reading, verdict);
    keep_stage(state, &reading.stage);
    free(reading.walked);
    return finding;
}
