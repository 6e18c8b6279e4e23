#include "analysis/rules/effects.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/guards.h"
#include "analysis/rules/shell/shell.h"
#include "base/alloc.h"
#include "base/cleanup.h"

/* Not every effect needs all three of its parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

/* The keywords under which libraries take their main argument. */
static const char subject_keywords[] =
    "path file filename name src args cmd command key source filepath_or_buffer";
static const char address_keywords[] = "url fullurl host hostname address";
/* A key that is read from a file and sent under these is the caller's own. */
static const char credential_keywords[] = "headers auth cert verify context key_filename pkey";
/* These say how to connect, and are not sent. */
static const char transport_keywords[] = "proxies proxy timeout";

static const struct argument *by_keyword(const struct call *call, const char *keywords)
{
    for (size_t i = 0; i < call->count; i++)
        if (call->arguments[i].keyword && is_one_of(call->arguments[i].keyword, keywords))
            return &call->arguments[i];
    return NULL;
}

static struct value argument_at(const struct call *call, int position, const char *keywords)
{
    if (position == RECEIVER)
        return call->receiver;
    if ((size_t)position < call->count && !call->arguments[position].keyword)
        return call->arguments[position].value;
    const struct argument *named = by_keyword(call, keywords);
    return named ? named->value : unknown_value(0);
}

static struct value subject_of(const struct call *call, const struct callee *callee)
{
    return argument_at(call, callee->subject, subject_keywords);
}

/* All arguments but the subject, as one. */
static struct value content_of(struct scan *scan, const struct call *call,
                               const struct callee *callee)
{
    struct value content = plain_value("");
    for (size_t i = 0; i < call->count; i++) {
        if ((int)i == callee->subject)
            continue;
        content.marks |= call->arguments[i].value.marks & ~MARK_FILE;
        if (!*content.text)
            content.text = call->arguments[i].value.text;
    }
    return content;
}

EFFECT(gives_marks)
{
    return unknown_value(0);
}

EFFECT(passes_on)
{
    return (struct value){subject_of(call, callee).text, call_marks(call)};
}

EFFECT(carries)
{
    return unknown_value(call_marks(call));
}

EFFECT(parses_data)
{
    return unknown_value(call_marks(call) & ~MARK_DECODED);
}

EFFECT(takes_apart)
{
    return unknown_value(call_marks(call) & ~MARK_SETTINGS);
}

EFFECT(picks_member)
{
    struct value key = subject_of(call, callee);
    bool is_position = !key.text[strspn(key.text, "-0123456789")];
    if (!(call->receiver.marks & MARKS_SENSITIVE) || is_position)
        return unknown_value(call_marks(call));
    /* One entry is not the whole, unless its key comes from going through them all. */
    struct value member = unknown_value(0);
    if (call->receiver.marks & MARK_ENVIRONMENT)
        member = act_read_variable(scan, key.text);
    member.marks |= key.marks | (call->receiver.marks & ~MARKS_SENSITIVE);
    return member;
}

EFFECT(screens)
{
    guard_screen(scan, subject_of(call, callee).text);
    return unknown_value(0);
}

EFFECT(searches)
{
    struct value tested = is_list(call->receiver.text) ? subject_of(call, callee) : call->receiver;
    guard_screen(scan, tested.text);
    return unknown_value(0);
}

EFFECT(reads_variable)
{
    struct value name = subject_of(call, callee), value = act_read_variable(scan, name.text);
    value.marks |= name.marks;
    return value;
}

EFFECT(notes_act)
{
    scan_note(scan, callee->act, call->name, 0);
    return unknown_value(0);
}

static bool is_for_writing(const char *mode)
{
    if (strstr(mode, "O_"))
        return matches_one_of(mode, "*O_WRONLY* *O_RDWR*");
    return strlen(mode) <= strlen("w:bz2") && (strspn(mode, "wax") || strchr(mode, '+'));
}

EFFECT(opens_file)
{
    const char *path = subject_of(call, callee).text;
    const char *mode = argument_at(call, callee->subject + 1, "mode flags").text;
    struct value file = {path, MARK_FILE};
    if (callee->act == ACT_WRITE || is_for_writing(mode))
        act_write(scan, path, plain_value(""));
    else
        file.marks |= act_read(scan, path).marks;
    return file;
}

EFFECT(reads_file)
{
    const char *path = subject_of(call, callee).text;
    return strstr(path, "://") ? act_connect(scan, path) : act_read(scan, path);
}

EFFECT(writes_file)
{
    struct value content = content_of(scan, call, callee);
    act_write(scan, subject_of(call, callee).text, *content.text ? content : unknown_value(0));
    return unknown_value(0);
}

EFFECT(copies_file)
{
    const char *to = argument_at(call, callee->subject + 1, "dst target").text;
    act_copy(scan, subject_of(call, callee).text, to);
    return plain_value(to);
}

EFFECT(moves_file)
{
    act_on_path(scan, ACT_DELETE_TREE, subject_of(call, callee).text);
    return copies_file(scan, call, callee);
}

EFFECT(acts_on_path)
{
    act_on_path(scan, callee->act, subject_of(call, callee).text);
    return unknown_value(0);
}

EFFECT(changes_mode)
{
    const char *number = argument_at(call, callee->subject + 1, "mode").text;
    char *rest;
    unsigned long bits =
        matches_one_of(number, "0o*") ? strtoul(number + 2, &rest, 8) : strtoul(number, &rest, 0);
    auto_free char *mode = xformat("%lo", bits);
    act_change_mode(scan, subject_of(call, callee).text, *rest ? HOLE : mode);
    return unknown_value(0);
}

EFFECT(changes_directory)
{
    act_change_directory(scan, subject_of(call, callee).text);
    return unknown_value(0);
}

EFFECT(changes_root)
{
    act_change_root(scan, subject_of(call, callee).text);
    return unknown_value(0);
}

/* make_archive(NAME, FORMAT, DIRECTORY), or add(DIRECTORY) of an open archive. */
EFFECT(archives_tree)
{
    const char *tree = argument_at(call, callee->subject, "root_dir name filename").text;
    struct value content = unknown_value(act_read(scan, tree).marks);
    const char *archive = call->receiver.text;
    if (!(call->receiver.marks & MARK_FILE)) {
        archive = scan_concat(scan, argument_at(call, FIRST, "base_name").text, ".");
        const char *format = argument_at(call, SECOND, "format").text;
        archive = scan_concat(scan, archive, strcmp(format, "gztar") == 0 ? "tar.gz" : format);
    }
    act_write(scan, archive, content);
    return plain_value(archive);
}

EFFECT(reads_stream)
{
    struct value stream = subject_of(call, callee);
    if (!(stream.marks & MARK_FILE))
        return unknown_value(stream.marks);
    struct value content = act_recall(scan, stream.text);
    content.marks |= stream.marks & ~MARK_FILE;
    return content;
}

static void write_to(struct scan *scan, const char *how, struct value stream, struct value content)
{
    if (stream.marks & MARK_FILE) {
        act_append(scan, stream.text, content);
    } else if (stream.marks & MARK_INTERPRETER) {
        act_attach(scan, how, content);
        (void)act_evaluate(scan, SYNTAX_BASH, content);
    } else if (stream.marks & MARK_SOCKET) {
        act_send(scan, stream, content.marks);
    }
}

EFFECT(writes_stream)
{
    write_to(scan, call->name, subject_of(call, callee), content_of(scan, call, callee));
    return unknown_value(0);
}

/* From the subject to the argument after it. */
EFFECT(pipes_stream)
{
    struct value destination = argument_at(call, callee->subject + 1, "fdst");
    write_to(scan, call->name, destination, reads_stream(scan, call, callee));
    return destination;
}

/* Only input gives control: a log may well go to a socket. */
EFFECT(redirects_stream)
{
    if (!is_one_of(argument_at(call, SECOND, "").text, "1 2 STDOUT_FILENO STDERR_FILENO"))
        act_attach(scan, call->name, subject_of(call, callee));
    return unknown_value(0);
}

static unsigned sent_marks(const struct call *call)
{
    unsigned marks = 0;
    for (size_t i = 0; i < call->count; i++) {
        const struct argument *argument = &call->arguments[i];
        if (argument->keyword && is_one_of(argument->keyword, transport_keywords))
            continue;
        bool is_own = argument->keyword && is_one_of(argument->keyword, credential_keywords);
        marks |= argument->value.marks & ~(is_own ? MARKS_OF_KEYS : 0);
    }
    return marks;
}

EFFECT(connects)
{
    struct value address = argument_at(call, callee->subject, address_keywords);
    struct value connection = address.marks & MARK_SOCKET && !strchr(address.text, '/')
                                  ? address /* a request that was prepared earlier */
                                  : act_connect(scan, address.text);
    act_send(scan, connection, sent_marks(call));
    connection.marks &= ~MARKS_SENSITIVE;
    return connection;
}

EFFECT(downloads_file)
{
    const char *path = argument_at(call, SECOND, "filename").text;
    struct value content = unknown_value(connects(scan, call, callee).marks);
    act_write(scan, path, content);
    return (struct value){path, content.marks};
}

EFFECT(listens)
{
    return act_listen(scan, subject_of(call, callee).text);
}

EFFECT(sends)
{
    struct value connection = subject_of(call, callee);
    act_send(scan, connection, sent_marks(call));
    return unknown_value(connection.marks & ~MARKS_SENSITIVE);
}

EFFECT(sends_datagram)
{
    struct value connection = connects(scan, call, callee);
    if (connection.marks & MARK_REMOTE && scan->within & WITHIN_ENDLESS_LOOP)
        scan_note(scan, ACT_FLOOD, call->name, 0);
    return unknown_value(0);
}

static struct value run(struct scan *scan, const struct call *call, const struct callee *callee,
                        struct value command)
{
    scan_note(scan, ACT_RUN_COMMAND, command.text, 0);
    if (callee->act == ACT_SPAWN)
        scan_note(scan, ACT_SPAWN, call->name, 0);

    const struct argument *fed = by_keyword(call, "input stdin stdio");
    struct value input = fed ? fed->value : unknown_value(0);
    if (input.marks & MARK_FILE)
        input = act_recall(scan, input.text);
    else if (fed && input.marks & MARK_SOCKET && strcmp(fed->keyword, "input") != 0)
        input.text = HOLE; /* a connection's text is its host, not what it receives */
    const struct argument *directory = by_keyword(call, "cwd");
    const char *outer_directory = scan->directory;
    if (directory)
        act_change_directory(scan, directory->value.text);
    struct value output = shell_run(scan, command, input);
    scan->directory = outer_directory;
    return output;
}

EFFECT(runs_command)
{
    return run(scan, call, callee, subject_of(call, callee));
}

/* The subject and the positional arguments after it, lists flattened, as one list. */
static struct value gather_words(struct scan *scan, const struct call *call, size_t first)
{
    struct value words = plain_value("");
    for (size_t i = first; i < call->count && !call->arguments[i].keyword; i++) {
        struct value word = call->arguments[i].value;
        if (*word.text && !is_list(word.text))
            words.text = scan_concat(scan, words.text, ITEM);
        words = scan_join(scan, words, word);
        if (is_list(word.text))
            break; /* what follows is the environment */
    }
    return words;
}

EFFECT(runs_program)
{
    struct value program = subject_of(call, callee);
    struct value words = gather_words(scan, call, (size_t)callee->subject);
    /* With the option `shell`, the program is a whole command line. */
    if (by_keyword(call, "shell") && strchr(program.text, ' '))
        words = program;
    return run(scan, call, callee, words);
}

EFFECT(replaces_process)
{
    struct value program = subject_of(call, callee);
    struct value words = gather_words(scan, call, (size_t)callee->subject + 1);
    const char *name = scan_concat(scan, ITEM, program.text);
    words.text = scan_concat(scan, name, *words.text ? strchrnul(words.text + 1, *ITEM) : "");
    words.marks |= program.marks;
    return run(scan, call, callee, words);
}

EFFECT(evaluates)
{
    (void)act_evaluate(scan, call->language, subject_of(call, callee));
    return unknown_value(0);
}

EFFECT(runs_file)
{
    return act_run_file(scan, call->language, subject_of(call, callee).text);
}

EFFECT(unpickles)
{
    scan_note(scan, ACT_UNPICKLE, call->name, call_marks(call));
    return parses_data(scan, call, callee);
}

EFFECT(signals)
{
    bool kills_all = strcmp(subject_of(call, callee).text, "-1") == 0;
    if (kills_all && strcmp(argument_at(call, SECOND, "").text, "0") != 0)
        scan_note(scan, ACT_HALT, call->name, 0);
    return unknown_value(0);
}

// NOLINTEND(misc-unused-parameters)
