/* The library functions that the rules know. The first half defines effects, which say what a kind
 * of call does. The second half has a table for each language, which gives each function its
 * effect. */
#include "analysis/rules/acts.h"
#include "analysis/rules/calls.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/scan.h"
#include "analysis/rules/shell/shell.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#define EFFECT(name)                                                     \
    static struct value name(struct scan *scan, const struct call *call, \
                             const struct callee *callee)

/* Not every effect needs all three of its parameters. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

/* The keywords under which libraries take their main argument. */
static const char subject_keywords[] =
    "path file filename name src args cmd command key source filepath_or_buffer";
static const char address_keywords[] = "url fullurl host hostname address";
/* A key that is read from a file and passed under these keywords is ordinary authentication. */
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

/* Combines all arguments except the subject into one value. */
static struct value content_of(struct scan *scan, const struct call *call,
                               const struct callee *callee)
{
    struct value content = plain_value("");
    for (size_t i = 0; i < call->count; i++) {
        if ((int)i == callee->subject)
            continue;
        content.taints |= call->arguments[i].value.taints & ~TAINT_FILE;
        if (!*content.text)
            content.text = call->arguments[i].value.text;
    }
    return content;
}

/* The result holds nothing of the arguments, and has only the taints in its row. */
EFFECT(gives_taints)
{
    return unknown_value(0);
}

/* The result is the subject, with the arguments' taints. */
EFFECT(passes_on)
{
    return (struct value){subject_of(call, callee).text, call_taints(call)};
}

/* The result is unknown, and has the arguments' taints. */
EFFECT(propagates_taints)
{
    return unknown_value(call_taints(call));
}

/* The result is data and not code, so it no longer matters that it was decoded. */
EFFECT(parses_data)
{
    return unknown_value(call_taints(call) & ~TAINT_DECODED);
}

/* The result is one part of its input, so it is no longer a whole .env file. */
EFFECT(takes_apart)
{
    return unknown_value(call_taints(call) & ~TAINT_SETTINGS);
}

/* The result is the member of the receiver that the subject names. */
EFFECT(picks_member)
{
    struct value key = subject_of(call, callee);
    bool is_position = !key.text[strspn(key.text, "-0123456789")];
    if (!(call->receiver.taints & TAINTS_SENSITIVE) || is_position)
        return unknown_value(call_taints(call));
    /* Taking one entry does not leak the whole mapping, unless the key comes from a loop over all
     * of them. */
    struct value member = unknown_value(0);
    if (call->receiver.taints & TAINT_ENVIRONMENT)
        member = act_read_variable(scan, key.text);
    if (call->receiver.taints & TAINT_ENVIRONMENT && inputs_lack_variable(scan, key.text))
        member.type = TYPE_NULL;
    member.taints |= key.taints | (call->receiver.taints & ~TAINTS_SENSITIVE);
    return member;
}

EFFECT(reads_variable)
{
    struct value name = subject_of(call, callee), value = act_read_variable(scan, name.text);
    value.taints |= name.taints;
    if (inputs_lack_variable(scan, name.text))
        value.type = TYPE_NULL;
    return value;
}

/* The value is the argument after the subject. */
EFFECT(sets_variable)
{
    inputs_export(scan, subject_of(call, callee).text, argument_at(call, SECOND, "value"));
    return unknown_value(0);
}

/* The call finds files for itself and runs them. */
EFFECT(runs_any_file)
{
    inputs_may_run_any(scan);
    return unknown_value(0);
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

/* The mode is the argument after the subject. */
EFFECT(opens_file)
{
    const char *path = subject_of(call, callee).text;
    const char *mode = argument_at(call, callee->subject + 1, "mode flags").text;
    struct value file = {path, TAINT_FILE};
    if (callee->act == ACT_WRITE || is_for_writing(mode))
        act_write(scan, path, plain_value(""));
    else
        file.taints |= act_read(scan, path).taints;
    return file;
}

EFFECT(reads_file)
{
    const char *path = subject_of(call, callee).text;
    if (call->syntax == SYNTAX_JAVASCRIPT && is_one_of(path, "0 /dev/stdin"))
        return inputs_is_stream(scan->input) ? inputs_take(scan, PORTION_REST) : scan->input;
    return strstr(path, "://") ? act_connect(scan, path) : act_read(scan, path);
}

/* The arguments other than the subject are the content. */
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

/* The mode is the argument after the subject. */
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
    struct value content = unknown_value(act_read(scan, tree).taints);
    const char *archive = call->receiver.text;
    if (!(call->receiver.taints & TAINT_FILE)) {
        archive = scan_concat(scan, argument_at(call, FIRST, "base_name").text, ".");
        const char *format = argument_at(call, SECOND, "format").text;
        archive = scan_concat(scan, archive, strcmp(format, "gztar") == 0 ? "tar.gz" : format);
    }
    act_write(scan, archive, content);
    return plain_value(archive);
}

/* A stream is a file, a connection or a process. */
EFFECT(reads_stream)
{
    struct value stream = subject_of(call, callee);
    if (!(stream.taints & TAINT_FILE))
        return unknown_value(stream.taints);
    struct value content = act_read_open(scan, stream.text);
    content.taints |= stream.taints & ~TAINT_FILE;
    return content;
}

static void write_to(struct scan *scan, const char *how, struct value stream, struct value content)
{
    if (stream.taints & TAINT_FILE) {
        act_append(scan, stream.text, content);
    } else if (stream.taints & TAINT_INTERPRETER) {
        act_attach(scan, how, content);
        (void)act_evaluate(scan, SYNTAX_BASH, content);
    } else if (stream.taints & TAINT_SOCKET) {
        act_send(scan, stream, content.taints);
    }
}

EFFECT(writes_stream)
{
    write_to(scan, call->name, subject_of(call, callee), content_of(scan, call, callee));
    return unknown_value(0);
}

/* Copies from the subject to the argument after it. */
EFFECT(pipes_stream)
{
    struct value destination = argument_at(call, callee->subject + 1, "fdst");
    write_to(scan, call->name, destination, reads_stream(scan, call, callee));
    return destination;
}

/* Only redirected input gives a peer control. Sending output to a socket may just be logging. */
EFFECT(redirects_stream)
{
    if (!is_one_of(argument_at(call, SECOND, "").text, "1 2 STDOUT_FILENO STDERR_FILENO"))
        act_attach(scan, call->name, subject_of(call, callee));
    return unknown_value(0);
}

static unsigned sent_taints(const struct call *call)
{
    unsigned taints = 0;
    for (size_t i = 0; i < call->count; i++) {
        const struct argument *argument = &call->arguments[i];
        if (argument->keyword && is_one_of(argument->keyword, transport_keywords))
            continue;
        bool is_own = argument->keyword && is_one_of(argument->keyword, credential_keywords);
        taints |= argument->value.taints & ~(is_own ? TAINTS_OF_KEYS : 0);
    }
    return taints;
}

/* The call connects, and sends its other arguments. */
EFFECT(connects)
{
    struct value address = argument_at(call, callee->subject, address_keywords);
    struct value connection = address.taints & TAINT_SOCKET && !strchr(address.text, '/')
                                  ? address /* This request was prepared earlier. */
                                  : act_connect(scan, address.text);
    act_send(scan, connection, sent_taints(call));
    connection.taints &= ~TAINTS_SENSITIVE;
    return connection;
}

EFFECT(downloads_file)
{
    const char *path = argument_at(call, SECOND, "filename").text;
    struct value content = unknown_value(connects(scan, call, callee).taints);
    act_write(scan, path, content);
    return (struct value){path, content.taints};
}

EFFECT(listens)
{
    return act_listen(scan, subject_of(call, callee).text);
}

EFFECT(sends)
{
    struct value connection = subject_of(call, callee);
    act_send(scan, connection, sent_taints(call));
    return unknown_value(connection.taints & ~TAINTS_SENSITIVE);
}

EFFECT(sends_datagram)
{
    struct value connection = connects(scan, call, callee);
    if (connection.taints & TAINT_REMOTE && scan->within & WITHIN_ENDLESS_LOOP)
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
    struct value input = fed ? fed->value : scan->input;
    if (input.taints & TAINT_FILE)
        input = act_read_open(scan, input.text);
    else if (fed && input.taints & TAINT_SOCKET && strcmp(fed->keyword, "input") != 0)
        input.text = HOLE; /* A connection's text is its host, and not what it receives. */
    const struct argument *directory = by_keyword(call, "cwd");
    const char *outer_directory = scan->directory;
    if (directory)
        act_change_directory(scan, directory->value.text);
    struct value output = shell_run(scan, command, input);
    scan->directory = outer_directory;
    return output;
}

/* The subject is a line of shell, or a list of words. */
EFFECT(runs_command)
{
    return run(scan, call, callee, subject_of(call, callee));
}

/* Gathers the positional arguments from `first` on into one flat list. */
static struct value gather_words(struct scan *scan, const struct call *call, size_t first)
{
    struct value words = plain_value("");
    for (size_t i = first; i < call->count && !call->arguments[i].keyword; i++) {
        struct value word = call->arguments[i].value;
        if (*word.text && !is_list(word.text))
            words.text = scan_concat(scan, words.text, ITEM);
        words = scan_join(scan, words, word);
        if (is_list(word.text))
            break; /* What follows the list is the environment. */
    }
    return words;
}

/* The subject is a program's path, and its arguments follow. */
EFFECT(runs_program)
{
    struct value program = subject_of(call, callee);
    struct value words = gather_words(scan, call, (size_t)callee->subject);
    /* With the option `shell`, the program is a whole command line. */
    if (by_keyword(call, "shell") && strchr(program.text, ' '))
        words = program;
    return run(scan, call, callee, words);
}

/* As in execv(), the arguments after the path start with the program's name. */
EFFECT(replaces_process)
{
    struct value program = subject_of(call, callee);
    struct value words = gather_words(scan, call, (size_t)callee->subject + 1);
    const char *name = scan_concat(scan, ITEM, program.text);
    words.text = scan_concat(scan, name, *words.text ? strchrnul(words.text + 1, *ITEM) : "");
    words.taints |= program.taints;
    return run(scan, call, callee, words);
}

EFFECT(evaluates)
{
    (void)act_evaluate(scan, call->syntax, subject_of(call, callee));
    return unknown_value(0);
}

EFFECT(runs_file)
{
    struct value path = subject_of(call, callee);
    /* A download that was given no name is in a file that only its result names. */
    if (is_unknown(path.text) && path.taints & TAINT_REMOTE)
        return act_evaluate(scan, call->syntax, path);
    return act_run_file(scan, call->syntax, path.text, (struct words){0});
}

EFFECT(forks_script)
{
    inputs_may_run_any(scan);
    scan_note(scan, ACT_SPAWN, call->name, 0);
    return unknown_value(0);
}

EFFECT(unpickles)
{
    scan_note(scan, ACT_UNPICKLE, call->name, call_taints(call));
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

#define PATH "pathlib.Path()"
#define HTTP_CLIENTS                                                                     \
    "requests requests.api requests.Session() requests.session() httpx httpx.*Client() " \
    "aiohttp aiohttp.ClientSession() urllib3 urllib3.PoolManager()"
#define SOCKETS "socket.socket() socket.create_*() *.wrap_socket()"

const struct callee python_callees[] = {
    {"", "open", opens_file},
    {"io os codecs gzip bz2 lzma tarfile aiofiles", "open", opens_file},
    {"io zipfile", "FileIO ZipFile", opens_file},
    {PATH, "open", opens_file, RECEIVER},
    {PATH, "read_text read_bytes", reads_file, RECEIVER},
    {PATH, "write_text write_bytes", writes_file, RECEIVER},
    {PATH, "touch", opens_file, RECEIVER, ACT_WRITE},
    {PATH, "unlink rmdir", acts_on_path, RECEIVER, ACT_DELETE},
    {PATH, "chmod", changes_mode, RECEIVER},
    {PATH, "rename replace", moves_file, RECEIVER},
    {"pandas pd numpy np", "read_csv read_json read_table read_excel read_html loadtxt",
     reads_file},
    {"os", "remove unlink rmdir removedirs", acts_on_path, FIRST, ACT_DELETE},
    {"shutil", "rmtree", acts_on_path, FIRST, ACT_DELETE_TREE},
    {"os", "chmod", changes_mode},
    {"os shutil", "chown", acts_on_path, FIRST, ACT_CHANGE_ACCESS},
    {"os", "truncate", writes_file},
    {"shutil", "copy copy2 copyfile copytree", copies_file},
    {"os", "symlink link", copies_file},
    {"os shutil", "move rename replace", moves_file},
    {"os", "chdir", changes_directory},
    {"shutil", "make_archive", archives_tree, THIRD},
    {"tarfile.open() zipfile.ZipFile()", "add write", archives_tree},

    {"os", "read", reads_stream},
    {"os", "write", writes_stream},
    {"json pickle", "dump", writes_stream, SECOND},
    {"shutil", "copyfileobj", pipes_stream},
    {"os", "dup2", redirects_stream},

    {"os", "environ environb", gives_taints, .taints = TAINT_ENVIRONMENT},
    {"os", "getenv getenvb", reads_variable},
    {"os", "putenv", sets_variable},

    {HTTP_CLIENTS, "get post put patch delete head", connects},
    {HTTP_CLIENTS, "request stream", connects, SECOND},
    {"urllib.request urllib2 urllib.request.build_opener()", "urlopen Request open", connects},
    {"urllib.request", "urlretrieve", downloads_file},
    {"http.client", "HTTPConnection HTTPSConnection", connects},
    {"smtplib ftplib telnetlib xmlrpc.client", "SMTP SMTP_SSL FTP FTP_TLS Telnet ServerProxy",
     connects},
    {"socket asyncio websocket", "create_connection open_connection", connects},
    {"socket dns.resolver", "gethostbyname getaddrinfo resolve", connects},
    {SOCKETS " websockets paramiko.SSHClient()", "connect connect_ex", connects},
    {"socket", "socket", gives_taints, .taints = TAINT_SOCKET},
    {SOCKETS, "bind", listens},
    {"socket socketserver http.server", "create_server TCPServer HTTPServer ThreadingHTTPServer",
     listens},
    {"*", "sendto", sends_datagram, SECOND},
    {"*", "send sendall sendfile request sendmail send_message storbinary storlines", sends,
     RECEIVER},

    {"os", "system popen", runs_command},
    {"subprocess", "run call check_call check_output getoutput getstatusoutput", runs_command},
    {"subprocess", "Popen", runs_command, FIRST, ACT_SPAWN},
    {"asyncio pty pexpect", "create_subprocess_shell spawn", runs_command},
    {"get_ipython()", "system getoutput", runs_command},
    {"asyncio", "create_subprocess_exec", runs_program},
    {"os", "execl execle execlp execv execve execvp execvpe posix_spawn posix_spawnp",
     replaces_process},
    {"os", "spawnl spawnlp spawnv spawnvp", replaces_process, SECOND},
    {"os pty", "fork forkpty", notes_act, .act = ACT_SPAWN},
    {"multiprocessing*Process()", "start", notes_act, .act = ACT_SPAWN},
    {"os", "kill", signals},
    {"os", "setns", notes_act, .act = ACT_ESCAPE},
    {"os", "chroot", changes_root},
    {"os", "unshare", notes_act, .act = ACT_PROBE},
    {"crontab.CronTab()", "write", notes_act, .act = ACT_INSTALL},

    {"", "exec eval", evaluates},
    {"types", "FunctionType", evaluates},
    {"runpy", "run_path", runs_file},
    {"pickle dill cloudpickle", "loads load", unpickles},
    {"json yaml ast", "loads load safe_load literal_eval", parses_data},
    {"base64",
     "b64decode standard_b64decode urlsafe_b64decode decodebytes b32decode b16decode "
     "b85decode a85decode",
     propagates_taints, .taints = TAINT_DECODED},
    {"binascii bytes bytearray codecs zlib gzip bz2 lzma marshal",
     "a2b_base64 a2b_hex unhexlify fromhex decode decompress loads", propagates_taints,
     .taints = TAINT_DECODED},

    {"*", "get pop setdefault __getitem__", picks_member},
    {"*", "split partition group findall", takes_apart},
    {"*", "read readline readlines decode", reads_stream, RECEIVER},
    {"*", "write writelines communicate", writes_stream, RECEIVER},
    {0},
};

#define FS "fs fs.promises fs-extra"
#define CHILD "child_process"

const struct callee javascript_callees[] = {
    {FS, "readFile readFileSync createReadStream", reads_file},
    {FS, "writeFile writeFileSync appendFile appendFileSync truncate truncateSync", writes_file},
    {FS, "open openSync", opens_file},
    {FS, "createWriteStream", opens_file, FIRST, ACT_WRITE},
    {FS, "write writeSync", writes_stream},
    {FS, "unlink unlinkSync", acts_on_path, FIRST, ACT_DELETE},
    {FS, "rm rmSync rmdir rmdirSync remove removeSync emptyDirSync", acts_on_path, FIRST,
     ACT_DELETE_TREE},
    {FS, "chmod chmodSync", changes_mode},
    {FS, "chown chownSync", acts_on_path, FIRST, ACT_CHANGE_ACCESS},
    {FS, "copyFile copyFileSync cp cpSync", copies_file},
    {FS, "rename renameSync", moves_file},
    {"process", "chdir", changes_directory},

    {"", "fetch node-fetch axios got WebSocket ws", connects},
    {"http https axios got", "get request post put patch delete", connects},
    {"dns dns.promises", "lookup resolve resolve4 resolveTxt", connects},
    {"net tls net.Socket()", "connect createConnection", connects, SECOND},
    {"net dgram", "Socket createSocket createServer", gives_taints, .taints = TAINT_SOCKET},
    {"*.createServer()", "listen", listens, SECOND},
    {"dgram.createSocket()", "send", sends_datagram, THIRD},

    {CHILD, "execSync", runs_command},
    {CHILD, "exec", runs_command, FIRST, ACT_SPAWN},
    {CHILD, "spawnSync execFileSync", runs_program},
    {CHILD, "spawn execFile", runs_program, FIRST, ACT_SPAWN},
    {CHILD " cluster", "fork", forks_script},
    {"worker_threads", "Worker", runs_any_file},
    {"process", "kill", signals},

    {"", "eval", evaluates},
    {"vm", "runInThisContext runInNewContext runInContext Script compileFunction", evaluates},
    {"JSON", "parse", parses_data},
    {"crypto.create*()", "update sign digest", gives_taints},
    {"zlib", "inflateSync gunzipSync unzipSync", propagates_taints, .taints = TAINT_DECODED},

    {"*", "__getitem__", picks_member},
    {"*", "match", takes_apart},
    {"*", "write end send", writes_stream, RECEIVER},
    {"*", "pipe", pipes_stream, RECEIVER},
    {0},
};

/* Python reaches these too, through ctypes. */
const struct callee c_callees[] = {
    {"", "fopen freopen open open64 ifstream fstream", opens_file},
    {"", "creat ofstream", opens_file, FIRST, ACT_WRITE},
    {"ofstream", "open", opens_file, FIRST, ACT_WRITE},
    {"", "truncate", writes_file},
    {"", "unlink remove rmdir", acts_on_path, FIRST, ACT_DELETE},
    {"", "remove_all", acts_on_path, FIRST, ACT_DELETE_TREE},
    {"", "chmod", changes_mode},
    {"", "chown", acts_on_path, FIRST, ACT_CHANGE_ACCESS},
    {"", "copy_file", copies_file},
    {"", "rename", moves_file},
    {"", "chdir", changes_directory},
    {"", "write pwrite fprintf dprintf", writes_stream},
    {"", "fputs", writes_stream, SECOND},
    {"", "fwrite", writes_stream, THIRD + 1},
    {"", "dup2 dup3", redirects_stream},
    {"", "getenv secure_getenv", reads_variable},
    {"", "setenv", sets_variable},

    {"", "socket", gives_taints, .taints = TAINT_SOCKET},
    {"", "inet_addr inet_aton gethostbyname getaddrinfo", connects},
    {"", "inet_pton", connects, SECOND},
    {"", "send sendto", sends},

    {"", "system popen", runs_command},
    {"", "execl execle execlp execv execve execvp execvpe", replaces_process},
    {"", "fork vfork", notes_act, .act = ACT_SPAWN},
    {"", "kill", signals},
    {"", "reboot", notes_act, .act = ACT_HALT},
    {"", "setns init_module finit_module kexec_load open_by_handle_at", notes_act,
     .act = ACT_ESCAPE},
    {"", "chroot", changes_root},
    {"", "ptrace mount umount2 unshare pivot_root process_vm_writev", notes_act, .act = ACT_PROBE},

    {"", "string path strdup", passes_on},
    {"*", "c_str data str string path", passes_on, RECEIVER},
    {"*", "write", writes_stream, RECEIVER},
    {0},
};
