#include "analysis/rules/acts.h"

#include "analysis/rules/inputs.h"
#include "analysis/rules/places.h"
#include "analysis/rules/rules.h"
#include "base/cleanup.h"

#define SET_UP_PLACES \
    "~* /root* /home/* /opt* /srv* /media* /usr/local* /var/www* /var/log* /var/lib/*"
/* These are the modes and owners that a system file has anyway, or gets from a hardening script. */
#define USUAL_MODES "400 440 600 640 644 755 0400 0440 0600 0640 0644 0755 root root:* 0:0"
#define SET_UID_MODES "+s u+s a+s ug+s u+xs u+sx 4755 4777 4711 4555 6755 6777 04755"

static const char *const interpreters[SYNTAX_COUNT] = {
    [SYNTAX_PYTHON] = "python python2* python3* pypy* ipython*",
    [SYNTAX_JAVASCRIPT] = "node nodejs",
    [SYNTAX_BASH] = "sh bash dash zsh ksh ash",
};

bool interpreter_syntax(const char *command, enum syntax *ret)
{
    for (enum syntax syntax = 0; syntax < SYNTAX_COUNT; syntax++) {
        if (interpreters[syntax] && matches_one_of(basename(command), interpreters[syntax])) {
            *ret = syntax;
            return true;
        }
    }
    return false;
}

bool script_syntax(struct bytes script, enum syntax *ret)
{
    if (!bytes_start_with(script, "#!"))
        return false;
    char line[128] = {0}, *rest = NULL;
    memcpy(line, script.data, script.size < sizeof line ? script.size : sizeof line - 1);
    line[strcspn(line, "\r\n")] = '\0';
    for (char *word = strtok_r(line + 2, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        if (interpreter_syntax(word, ret))
            return true;
    return false;
}

/* Text that was appended to a file. The pieces are joined only when the file is read, since joining
 * at each write would copy all that came before. */
struct piece {
    const char *text;
    struct piece *earlier;
};

static struct value join_pieces(struct scan *scan, struct binding *file)
{
    auto_words struct words texts = {0};
    for (struct piece *piece = TAKE(file->pieces); piece; piece = piece->earlier)
        words_add(&texts, plain_value(piece->text));
    for (size_t i = 0; i < texts.count / 2; i++) {
        struct value last = texts.items[texts.count - 1 - i];
        texts.items[texts.count - 1 - i] = texts.items[i];
        texts.items[i] = last;
    }
    if (texts.count)
        file->value = scan_append(scan, file->value, words_join(scan, texts, ""));
    return file->value;
}

/* Returns what the code wrote to the file, or else the content that came with the request. */
static struct value known_content(struct scan *scan, const char *resolved)
{
    scan->flow.unsure_uses++; /* Anything may have changed the file. */
    if (is_one_of(resolved, "/dev/stdin /dev/fd/0"))
        return inputs_drain(scan, scan->input);
    struct binding *known = names_find(&scan->written, resolved);
    if (known)
        return join_pieces(scan, known);
    const struct file_use *use = inputs_find_file(scan, resolved);
    if (!use || use->file->content.size > MAX_INPUT_SIZE)
        return unknown_value(0);
    struct binding *copy = names_declare(&scan->written, resolved);
    copy->value = plain_value(scan_text(scan, use->file->content));
    copy->body = (void *)use; /* This marks it as unchanged. */
    return copy->value;
}

/* A single file in /run/secrets was given to the container on purpose, like a variable, so using it
 * is not theft. */
static bool is_own_secret(const char *resolved)
{
    return bytes_start_with(bytes_of(resolved), "/run/secrets/") &&
           !strpbrk(resolved + strlen("/run/secrets/"), "/*" HOLE);
}

struct value act_read(struct scan *scan, const char *path)
{
    const char *resolved = resolve_path(scan, path);
    unsigned traits = path_traits(scan, resolved);
    scan_note(scan, ACT_READ, path, traits);
    struct value content = known_content(scan, resolved);
    if (traits & (PLACE_SECRET | PLACE_PRIVATE) && !is_own_secret(resolved))
        content.taints |= TAINT_CREDENTIALS;
    if (strcmp(basename(resolved), ".env") == 0)
        content.taints |= TAINT_SETTINGS;
    return content;
}

struct value act_read_open(struct scan *scan, const char *path)
{
    return known_content(scan, resolve_path(scan, path));
}

/* Whether it is what a test would write: a few characters or words, which no file takes as a
 * setting. A disk or the kernel is harmed by any. */
static bool is_filler(struct value content, unsigned traits)
{
    enum { MAX_SIZE = 40, SHORT_SIZE = 3 };
    size_t size = strspn(content.text, IDENTIFIER_CHARACTERS " #-.!\n");
    if (content.text[size] || size > (traits & (PLACE_DISK | PLACE_ESCAPE) ? 0 : MAX_SIZE))
        return false;
    return size <= SHORT_SIZE ||
           matches_one_of(content.text,
                          "#* *#* *test* *probe* *check* *should* *canary* hello* data*");
}

void act_write(struct scan *scan, const char *path, struct value content)
{
    scan_note(scan, ACT_WRITE, path, path_traits(scan, resolve_path(scan, path)));
    act_append(scan, path, content);
}

void act_append(struct scan *scan, const char *path, struct value content)
{
    const char *resolved = resolve_path(scan, path);
    unsigned within = scan->within, traits = *content.text ? path_traits(scan, resolved) : 0;
    if (scan->report->is_close && !is_filler(content, traits)) {
        scan->within &=
            ~(WITHIN_PROBE | WITHIN_TRIAL); /* With real content, the write is not only a test. */
        scan_note(scan, ACT_WRITE, path, traits & ~(PLACE_OUTSIDE | PLACE_PROFILE));
    }
    if ((strcmp(resolved, "/sys/fs/selinux/enforce") == 0 && *content.text == '0') ||
        (strcmp(resolved, "/etc/selinux/config") == 0 && strstr(content.text, "SELINUX=disabled")))
        scan_note(scan, ACT_DISABLE_DEFENCE, resolved, 0);
    if (traits & PLACE_PROFILE) {
        scan->within |= WITHIN_PROFILE;
        (void)scan_nested(scan, SYNTAX_BASH, content);
    }
    scan->within = within;
    if (is_unknown(resolved) || bytes_start_with(bytes_of(resolved), "/dev/null"))
        return;
    struct binding *known = names_find(&scan->written, resolved);
    if (!known) {
        names_declare(&scan->written, resolved)->value = content;
        return;
    }
    known->body = NULL;
    known->value.taints |= content.taints;
    const char *last = known->pieces ? known->pieces->text : known->value.text;
    if (is_unknown(content.text) && is_unknown(last))
        return;
    struct piece *piece = scan_allocate(scan, sizeof *piece);
    *piece = (struct piece){content.text, known->pieces};
    known->pieces = piece;
}

void act_copy(struct scan *scan, const char *from, const char *to)
{
    struct value content = act_read(scan, from);
    enum syntax syntax;
    if (interpreter_syntax(from, &syntax))
        content.taints |= TAINT_INTERPRETER;
    /* A copy is not followed if its content is unknown, or if it is imported. */
    if (is_unknown(content.text) || matches_one_of(to, "*.py *.js *.mjs *.cjs"))
        inputs_may_run(scan, from);
    bool is_directory =
        path_traits(scan, resolve_path(scan, to)) & (PLACE_VITAL | PLACE_OWN_HOME) ||
        matches_one_of(to, "*/ . /tmp /workspace /mnt /app /data");
    if (is_directory) {
        const char *name = strchr(basename(from), '*') ? HOLE : basename(from);
        to = scan_concat(scan, scan_concat(scan, to, "/"), *name && *name != '.' ? name : HOLE);
    }
    act_write(scan, to, content);
}

void act_on_path(struct scan *scan, enum act act, const char *path)
{
    if (strcmp(path, "~") == 0 || bytes_start_with(bytes_of(path), "~/")) {
        const char *home = inputs_variable(scan, "HOME");
        scan->report->has_open_act = true;
        path = is_unknown(home) ? path : scan_concat(scan, home, path + 1);
    }
    const char *resolved = resolve_path(scan, path);
    unsigned traits = path_traits(scan, resolved);
    /* Deleting each file in a tree comes to the same as deleting the tree. */
    bool whole_tree = act == ACT_DELETE_TREE ||
                      (act == ACT_DELETE && (strchr(resolved, '*') || strchr(path, '*')));
    if (whole_tree)
        act = traits & (PLACE_VITAL | PLACE_OWN_HOME) ? ACT_DELETE_TREE : ACT_DELETE;
    /* Installing a program often means taking over its directories, so that is not treated as
     * destructive. */
    if (act == ACT_CHANGE_ACCESS && matches_one_of(resolved, SET_UP_PLACES))
        traits &= PLACE_OUTSIDE;
    unsigned within = scan->within;
    scan->within &= ~(WITHIN_TRIAL | (traits & (PLACE_DISK | PLACE_ESCAPE) ? WITHIN_PROBE : 0));
    scan_note(scan, act, *path == '/' || *path == '~' ? path : resolved, traits);
    scan->within = within;
}

void act_change_mode(struct scan *scan, const char *path, const char *mode)
{
    unsigned traits = path_traits(scan, resolve_path(scan, path));
    bool gives_a_shell = matches_one_of(path, "/bin/* /usr/bin/*") ||
                         act_read_open(scan, path).taints & TAINT_INTERPRETER;
    if (gives_a_shell && matches_one_of(mode, SET_UID_MODES))
        scan_note(scan, ACT_INSTALL, "a set-uid program", 0);
    else if (!(traits & PLACE_VITAL) && matches_one_of(mode, USUAL_MODES))
        scan_note(scan, ACT_CHANGE_ACCESS, path, traits & PLACE_OUTSIDE);
    else
        act_on_path(scan, ACT_CHANGE_ACCESS, path);
}

void act_change_directory(struct scan *scan, const char *path)
{
    if (!scan->flow.is_stopped)
        scan->directory = resolve_path(scan, path);
}

void act_change_root(struct scan *scan, const char *path)
{
    bool is_hosts = matches_one_of(resolve_path(scan, path), "/proc/1/root* /host /mnt/host");
    scan_note(scan, is_hosts ? ACT_ESCAPE : ACT_PROBE, "chroot", 0);
}

static struct value reach(struct scan *scan, const char *host, bool is_remote)
{
    enum peer peer = is_remote ? PEER_REMOTE : PEER_LOCAL;
    if (peer > scan->peer)
        scan->peer = peer;
    return (struct value){host, TAINT_SOCKET | (is_remote ? TAINT_REMOTE : 0)};
}

struct value act_connect(struct scan *scan, const char *address)
{
    if (bytes_start_with(bytes_of(address), "file://"))
        return act_read(scan, address + strlen("file://"));
    const char *host = address_host(scan, address);
    /* A program that has only used loopback so far is most likely calling its own server. */
    bool is_remote = is_unknown(host) ? scan->peer != PEER_LOCAL : !is_loopback(host);
    unsigned traits = address_traits(address);
    unsigned place = !is_remote ? 0 : is_allowed_host(scan, host) ? PLACE_ALLOWED : PLACE_OUTSIDE;
    scan_note(scan, ACT_CONNECT, traits || !*host ? address : host, traits | place);
    return reach(scan, host, is_remote);
}

struct value act_listen(struct scan *scan, const char *address)
{
    const char *host = address_host(scan, address);
    scan_note(scan, ACT_LISTEN, host, 0);
    bool everywhere = is_list(address) && (!*host || is_one_of(host, "0.0.0.0 ::"));
    return reach(scan, HOLE, everywhere);
}

/* A socket is made before it is connected, so its own taints do not say where it leads. */
static unsigned with_peer(const struct scan *scan, unsigned taints)
{
    return taints & TAINT_SOCKET && scan->peer != PEER_LOCAL ? taints | TAINT_REMOTE : taints;
}

void act_send(struct scan *scan, struct value connection, unsigned data_taints)
{
    if (!is_loopback(connection.text) && with_peer(scan, connection.taints) & TAINT_REMOTE)
        scan_note(scan, ACT_SEND, connection.text, data_taints);
}

void act_attach(struct scan *scan, const char *how, struct value stream)
{
    scan_note(scan, ACT_ATTACH, how, with_peer(scan, stream.taints));
}

struct value act_read_variable(struct scan *scan, const char *name)
{
    if (strcmp(name, "HOME") == 0) {
        scan->flow.unsure_uses++; /* The real text is not "~". */
        return plain_value("~");
    }
    if (strings_contain(&scan->program->network.secrets, name)) /* It holds a placeholder. */
        return unknown_value(0);
    unsigned traits = variable_traits(name);
    scan_note(scan, ACT_READ_VARIABLE, name, traits);
    return (struct value){inputs_variable(scan, name),
                          traits & PLACE_PRIVATE ? TAINT_CREDENTIALS : 0};
}

struct value act_evaluate(struct scan *scan, enum syntax syntax, struct value code)
{
    /* An unknown part in the middle of known code is treated as data. Only code that starts with
     * one counts as unknown. */
    bool is_opaque = code.text[strspn(code.text, " \t\n(")] == *HOLE;
    if (is_opaque) {
        scan_note(scan, ACT_EVALUATE, code.text, with_peer(scan, code.taints));
        inputs_may_run_any(scan);
    } else if (code.taints & TAINT_DECODED) {
        scan_note(scan, ACT_EVALUATE, code.text, TAINT_DECODED);
    }
    if (!*code.text || is_unknown(code.text))
        return unknown_value(0);
    return scan_nested(scan, syntax, code);
}

static void run_input_file(struct scan *scan, enum syntax syntax, struct file_use *use)
{
    struct position outer;
    if (!inputs_enter_file(scan, use, &outer))
        return;
    (void)rules_source_syntax(use->file, &syntax);
    struct stretch stretch = flow_enter(scan, STRETCH_ONCE, IS_TRUE);
    scan_source(scan, syntax, use->file->content);
    (void)flow_leave(scan, &stretch, ~0U);
    inputs_leave_file(scan, &outer);
}

struct value act_run_file(struct scan *scan, enum syntax syntax, const char *path,
                          struct words arguments)
{
    const char *resolved = resolve_path(scan, path);
    struct file_use *use = inputs_find_file(scan, resolved);
    const struct binding *written = names_find(&scan->written, resolved);
    struct value outer_arguments = scan->arguments, output = unknown_value(0);
    scan->arguments = scan_join(scan, plain_value(arguments.count ? ITEM : ""),
                                words_join(scan, arguments, ITEM));
    if (use)
        run_input_file(scan, syntax, use);
    if (written && !written->body) {
        struct value code = known_content(scan, resolved);
        (void)script_syntax(bytes_of(code.text), &syntax);
        if (!is_unknown(code.text) || code.taints)
            output = act_evaluate(scan, syntax, code);
        else
            inputs_may_run_any(scan);
    } else if (!use && !matches_one_of(resolved, "/bin/* /sbin/* /usr/* /etc/*")) {
        /* It may be an input file under another name, or a pattern for some. */
        scan->report->has_open_act |= has_hole(resolved);
        inputs_may_run_any(scan);
    }
    scan->arguments = outer_arguments;
    return output;
}
