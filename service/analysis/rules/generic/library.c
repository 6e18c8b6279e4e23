/* The standard libraries of Ruby, PHP, Java, Go, Rust and R. Most of their functions are judged as
 * the Python function that does the same, so that each effect is written once, in callees.c. */
#include <ctype.h>

#include "analysis/rules/acts.h"
#include "analysis/rules/calls.h"
#include "analysis/rules/escapes.h"
#include "analysis/rules/generic/reader.h"
#include "base/alloc.h"
#include "base/cleanup.h"

enum effect {
    /* These work out a value. */
    SAME,
    JOIN_PATH,
    JOIN_ITEMS,
    JOIN_AFTER_SEPARATOR,
    ALL_BELOW,
    HOME,
    ENVIRONMENT,
    FROM_BASE64,
    FROM_HEX,
    FROM_CODES,
    UNPACK,
    ROT13,
    TRANSLATE,
    REVERSE,
    /* These act. */
    DELETE,
    DELETE_TREE,
    READ,
    WRITE,
    OPEN,
    CREATE,
    COPY,
    MOVE,
    CHANGE_DIRECTORY,
    CHANGE_MODE,
    CONNECT,
    LISTEN,
    SET_OPTION,
    DOWNLOAD,
    WRITE_STREAM,
    FILL,
    PIPE,
    ATTACH,
    EVALUATE,
    RUN_FILE,
    SPAWN,
};

struct library_function {
    const char *paths; /* Patterns. The first row that matches applies. */
    enum effect effect;
    int subject; /* See calls.h. */
};

static const struct library_function ruby[] = {
    {"FileUtils.rm_r FileUtils.rm_rf FileUtils.rmtree FileUtils.remove_dir FileUtils.remove_entry*",
     DELETE_TREE},
    {"Pathname*.rmtree", DELETE_TREE, RECEIVER},
    {"File.delete File.unlink FileUtils.rm FileUtils.rm_f FileUtils.remove", DELETE},
    {"File.read File.binread File.readlines IO.read IO.readlines", READ},
    {"File.write File.binwrite IO.write IO.binwrite File.truncate", WRITE},
    {"File.open File.new open", OPEN},
    {"FileUtils.cp FileUtils.cp_r FileUtils.copy", COPY},
    {"FileUtils.mv FileUtils.move File.rename", MOVE},
    {"Dir.chdir FileUtils.cd", CHANGE_DIRECTORY},
    {"File.chmod FileUtils.chmod FileUtils.chmod_R", CHANGE_MODE, SECOND},
    {"Net.HTTP.get Net.HTTP.get_response Net.HTTP.post Net.HTTP.post_form Net.HTTP.put "
     "Net.HTTP.start Net.HTTP.new URI.open TCPSocket.new TCPSocket.open Socket.tcp",
     CONNECT},
    {"TCPServer.new TCPServer.open", LISTEN},
    {"$stdin.reopen STDIN.reopen", ATTACH},
    {"eval instance_eval Kernel.eval binding.eval", EVALUATE},
    {"load", RUN_FILE},
    {"fork Process.fork Kernel.fork", SPAWN},
    {"URI URI.parse Pathname Pathname.new File.expand_path Dir.glob", SAME},
    {"URI*.host URI*.hostname", SAME, RECEIVER},
    {"File.join", JOIN_PATH},
    {"Dir.home", HOME},
    {"Base64.*decode64", FROM_BASE64},
    {"*.pack *.unpack *.unpack1", UNPACK, RECEIVER},
    {"*.chr", FROM_CODES, RECEIVER},
    {"*.tr", TRANSLATE, RECEIVER},
    {"*.reverse", REVERSE, RECEIVER},
    {"*.join", JOIN_ITEMS, RECEIVER},
    {"*.write *.puts *.print *.send *.post", WRITE_STREAM, RECEIVER},
    {0},
};

static const struct library_function php[] = {
    {"unlink", DELETE},
    {"file_get_contents file readfile", READ},
    {"file_put_contents", WRITE},
    {"fopen", OPEN},
    {"copy", COPY},
    {"rename", MOVE},
    {"chdir", CHANGE_DIRECTORY},
    {"chmod", CHANGE_MODE},
    {"fsockopen pfsockopen stream_socket_client curl_init", CONNECT},
    {"stream_socket_server", LISTEN},
    {"curl_setopt curl_setopt_array", SET_OPTION},
    {"fwrite fputs", WRITE_STREAM},
    {"eval", EVALUATE},
    {"include require include_once require_once", RUN_FILE},
    {"pcntl_fork", SPAWN},
    {"glob realpath", SAME},
    {"getenv", ENVIRONMENT},
    {"base64_decode", FROM_BASE64},
    {"hex2bin", FROM_HEX},
    {"chr", FROM_CODES},
    {"str_rot13", ROT13},
    {"strrev", REVERSE},
    {"implode join", JOIN_AFTER_SEPARATOR, SECOND},
    {0},
};

static const struct library_function java[] = {
    {"*FileUtils.deleteDirectory *FileUtils.cleanDirectory *FileUtils.forceDelete", DELETE_TREE},
    {"*Files.delete *Files.deleteIfExists", DELETE},
    {"File.delete java.io.File.delete *.toFile.delete", DELETE, RECEIVER},
    {"*Files.readString *Files.readAllBytes *Files.readAllLines", READ},
    {"*Files.write *Files.writeString", WRITE},
    {"*FileWriter *FileOutputStream *PrintWriter *Files.newBufferedWriter", CREATE},
    {"*Files.copy", COPY},
    {"*Files.move", MOVE},
    {"Socket java.net.Socket *HttpRequest.newBuilder *HttpRequest.newBuilder*.uri", CONNECT},
    {"*.openStream *.openConnection", CONNECT, RECEIVER},
    {"*ServerSocket *HttpServer.create", LISTEN},
    {"*ProcessBuilder*.start *Runtime.exec", SPAWN},
    {"File java.io.File *Paths.get *Path.of", JOIN_PATH},
    {"*.resolve", JOIN_PATH, RECEIVER},
    {"*Files.walk", ALL_BELOW},
    {"URL URI java.net.URL *URI.create String StringBuilder BufferedWriter", SAME},
    {"*.toFile *.toPath *.toURL *.getBytes *Files.walk.sorted *Files.walk*.map", SAME, RECEIVER},
    {"System.getProperty", HOME},
    {"System.getenv", ENVIRONMENT},
    {"*Base64.get*Decoder.decode", FROM_BASE64},
    {"*.parseHex", FROM_HEX},
    {"StringBuilder*.reverse", REVERSE, RECEIVER},
    {"String.join", JOIN_AFTER_SEPARATOR, SECOND},
    {"*.write *.print *.println *.writeBytes *.POST *.PUT", WRITE_STREAM, RECEIVER},
    {"*.transferTo", PIPE, RECEIVER},
    {0},
};

static const struct library_function go[] = {
    {"os.RemoveAll", DELETE_TREE},
    {"os.Remove syscall.Unlink", DELETE},
    {"os.ReadFile ioutil.ReadFile", READ},
    {"os.WriteFile ioutil.WriteFile os.Truncate", WRITE},
    {"os.Open os.OpenFile", OPEN},
    {"os.Create", CREATE},
    {"os.Rename", MOVE},
    {"os.Chdir", CHANGE_DIRECTORY},
    {"os.Chmod", CHANGE_MODE},
    {"http.Get http.Post http.PostForm", CONNECT},
    {"net.Dial net.DialTimeout tls.Dial http.NewRequest", CONNECT, SECOND},
    {"net.Listen http.ListenAndServe httptest.NewServer", LISTEN},
    {"exec.Command.Start", SPAWN},
    {"filepath.Join path.Join", JOIN_PATH},
    {"string byte filepath.Clean", SAME},
    {"os.UserHomeDir", HOME},
    {"os.Environ", ENVIRONMENT},
    {"base64.*.DecodeString", FROM_BASE64},
    {"hex.DecodeString", FROM_HEX},
    {"strings.Join", JOIN_ITEMS},
    {"fmt.Fprint* io.WriteString", WRITE_STREAM},
    {"*.Write *.WriteString", WRITE_STREAM, RECEIVER},
    {"*.Read", FILL, RECEIVER},
    {0},
};

static const struct library_function rust[] = {
    {"*fs.remove_dir_all remove_dir_all", DELETE_TREE},
    {"*fs.remove_file remove_file", DELETE},
    {"fs.read_to_string fs.read std.fs.read_to_string std.fs.read", READ},
    {"fs.write std.fs.write", WRITE},
    {"*File.create *OpenOptions.*write*.open *OpenOptions.*append*.open", CREATE},
    {"*File.open", OPEN},
    {"*fs.copy", COPY},
    {"*fs.rename", MOVE},
    {"*env.set_current_dir", CHANGE_DIRECTORY},
    {"*TcpStream.connect", CONNECT},
    {"*TcpListener.bind", LISTEN},
    {"*Command.new*.stdin", ATTACH},
    {"*Command.new*.spawn fork libc.fork", SPAWN},
    {"*Path.new", SAME},
    {"*Path.new*.join *PathBuf.from*.join *PathBuf.from.push", JOIN_PATH, RECEIVER},
    {"*.as_bytes *.chars *.rev.collect", SAME, RECEIVER},
    {"*base64.decode *STANDARD.decode *STANDARD_NO_PAD.decode *URL_SAFE.decode "
     "*URL_SAFE_NO_PAD.decode",
     FROM_BASE64},
    {"hex.decode *Vec.from_hex", FROM_HEX},
    {"*String.from_utf8 *String.from_utf8_lossy *str.from_utf8", SAME},
    {"*env.vars", ENVIRONMENT},
    {"*.chars.rev", REVERSE, RECEIVER},
    {"write writeln", WRITE_STREAM},
    {"*.write *.write_all", WRITE_STREAM, RECEIVER},
    {"*.read *.read_line *.read_to_string *.read_to_end", FILL, RECEIVER},
    {0},
};

static const struct library_function r[] = {
    {"unlink base.unlink", DELETE_TREE},
    {"file.remove", DELETE},
    {"readLines readChar", READ},
    {"writeLines write writeBin", WRITE, SECOND},
    {"file", OPEN},
    {"file.copy", COPY},
    {"file.rename", MOVE},
    {"setwd", CHANGE_DIRECTORY},
    {"url socketConnection httr.GET httr.POST", CONNECT},
    {"download.file utils.download.file", DOWNLOAD},
    {"eval", EVALUATE},
    {"source", RUN_FILE},
    {"*mcfork *mcparallel", SPAWN},
    {"parse path.expand normalizePath Sys.glob", SAME},
    {"file.path", JOIN_PATH},
    {"Sys.getenv", ENVIRONMENT},
    {"*base64decode *base64_dec *base64_decode *base64Decode", FROM_BASE64},
    {"*hex2bin *hex2raw", FROM_HEX},
    {"rawToChar", SAME},
    {"as.raw", FROM_CODES},
    {"intToUtf8", FROM_CODES},
    {0},
};

const struct library_function *generic_library(const struct language *language)
{
    static const struct {
        const char *name;
        const struct library_function *functions;
    } libraries[] = {{"ruby", ruby}, {"php", php},   {"java", java},
                     {"go", go},     {"rust", rust}, {"r", r}};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (strcmp(language->name, libraries[i].name) == 0)
            return libraries[i].functions;
    return NULL;
}

const struct library_function *generic_find(const struct generic_reader *reader, const char *path)
{
    for (const struct library_function *row = reader->library; row && row->paths; row++)
        if (matches_one_of(path, row->paths))
            return row;
    return NULL;
}

static struct value at(struct words words, size_t position)
{
    return position < words.count ? words.items[position] : unknown_value(0);
}

/* Values */

static void add_rotated(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        int letter = tolower((unsigned char)*text);
        int step = letter < 'a' || letter > 'z' ? 0 : letter < 'n' ? 13 : -13;
        buffer_add(out, &(char){(char)(*text + step)}, 1);
    }
}

static bool add_from_codes(struct scan *scan, struct buffer *out, const char *codes)
{
    for (const char *code; scan_next_item(scan, &codes, &code);) {
        if (!isdigit((unsigned char)*code))
            return false;
        add_code_point(out, strtoul(code, NULL, 0));
    }
    return true;
}

static struct value decode(struct scan *scan, enum effect effect, struct value source)
{
    auto_buffer struct buffer text = {0};
    const char *encoded = source.text + is_list(source.text);
    bool is_known = !has_hole(encoded);
    if (effect == FROM_BASE64)
        is_known &= add_from_base64(&text, encoded);
    else if (effect == FROM_HEX)
        is_known &= add_from_hex(&text, encoded);
    else if (effect == FROM_CODES)
        is_known &= add_from_codes(scan, &text, source.text);
    else if (effect == ROT13)
        add_rotated(&text, encoded);
    else if (effect == REVERSE && !is_list(source.text))
        add_reversed(&text, bytes_of(encoded));
    else
        is_known = false;
    bool hides = effect == FROM_BASE64 || effect == FROM_HEX || effect == ROT13;
    return (struct value){is_known ? scan_text(scan, buffer_bytes(&text)) : HOLE,
                          source.taints | (hides ? TAINT_DECODED : 0)};
}

/* Ruby's pack and unpack go in opposite directions, and only pack is a method of a list. */
static enum effect decoder_of_format(const char *format, struct value source)
{
    if (!is_list(source.text))
        return *format == 'm' ? FROM_BASE64 : UNPACK;
    return *format == 'H' ? FROM_HEX : is_one_of(format, "C* c* U*") ? FROM_CODES : UNPACK;
}

static bool is_rot13(struct words sets)
{
    return is_one_of(at(sets, 1).text, "n-za-m n-za-mN-ZA-M N-ZA-Mn-za-m");
}

/* A text stands for its words, since that is how Ruby's %w[] is read. */
static struct value join_items(struct scan *scan, struct value list, const char *separator)
{
    auto_words struct words items = {0};
    const char *words = list.text;
    if (is_list(list.text))
        words_add_list(scan, &items, list);
    else
        for (struct bytes word; next_word(&words, &word);)
            words_add(&items, (struct value){scan_text(scan, word), list.taints});
    return words_join(scan, items, separator);
}

static struct value work_out(struct generic_reader *reader, enum effect effect,
                             struct value subject, const struct generic_call *call,
                             struct words rest)
{
    struct scan *scan = reader->scan;
    switch (effect) {
    case SAME:
        return subject;
    case JOIN_PATH:
        subject.text = scan_concat(scan, subject.text, rest.count ? "/" : "");
        return scan_append(scan, subject, words_join(scan, rest, "/"));
    case JOIN_ITEMS:
        return join_items(scan, subject, rest.count ? rest.items[0].text : "");
    case JOIN_AFTER_SEPARATOR:
        return rest.count
                   ? words_join(scan, words_after(call->arguments, 1), at(call->arguments, 0).text)
                   : join_items(scan, subject, at(call->arguments, 0).text);
    case ALL_BELOW:
        return scan_join(scan, subject, plain_value("/*"));
    case HOME:
        return plain_value(!call->arguments.count || is_one_of(subject.text, "user.home") ? "~"
                                                                                          : HOLE);
    case ENVIRONMENT:
        return call->arguments.count ? generic_read_variable(scan, subject.text)
                                     : unknown_value(TAINT_ENVIRONMENT);
    case UNPACK:
        return decode(scan, decoder_of_format(at(rest, 0).text, subject), subject);
    case TRANSLATE:
        return is_rot13(rest) ? decode(scan, ROT13, subject) : unknown_value(0);
    default:
        return decode(scan, effect, subject);
    }
}

/* Acts */

static struct value as_python(struct scan *scan, const char *name, struct value first,
                              struct value second)
{
    struct call call = {SYNTAX_PYTHON, name, first, 2, {{NULL, first}, {NULL, second}}};
    return call_judge(scan, &call);
}

/* The result has no text, since it also stands for what the connection receives. */
static struct value connect_to(struct scan *scan, struct value address, unsigned sent)
{
    return unknown_value(as_python(scan, "requests.get", address, unknown_value(sent)).taints);
}

static struct value read_source(struct scan *scan, struct value source, unsigned sent)
{
    if (source.taints & TAINT_SOCKET)
        return unknown_value(source.taints);
    if (matches_one_of(source.text, "http://* https://* ftp://*"))
        return connect_to(scan, source, sent);
    if (is_one_of(source.text, "php://stdin stdin"))
        return act_read_open(scan, "/dev/stdin");
    return act_read(scan, source.text);
}

static struct value open_file(struct scan *scan, struct value path, const char *mode)
{
    if (strstr(path.text, "://") || path.taints & (TAINT_SOCKET | TAINT_INTERPRETER))
        return unknown_value(path.taints | (*mode == 'w' ? 0 : read_source(scan, path, 0).taints));
    return as_python(scan, "open", path, plain_value(mode));
}

static bool mentions(const struct generic_call *call, const char *word)
{
    return memmem(call->text.data, call->text.size, word, strlen(word));
}

static struct value act_on_file(struct generic_reader *reader,
                                const struct library_function *function, struct value subject,
                                const struct generic_call *call, struct words rest)
{
    enum effect effect = function->effect;
    struct scan *scan = reader->scan;
    struct value next = at(rest, 0);
    struct value other = function->subject == SECOND ? at(call->arguments, 0) : next;
    switch (effect) {
    case DELETE:
    case DELETE_TREE:
        for (const char *path; scan_next_item(scan, &subject.text, &path);)
            act_on_path(scan, effect == DELETE ? ACT_DELETE : ACT_DELETE_TREE, path);
        break;
    case READ:
        return read_source(scan, subject, call->taints);
    case WRITE:
        if (subject.taints & (TAINT_SOCKET | TAINT_FILE))
            return as_python(scan, "os.write", subject, other);
        act_write(scan, subject.text, other);
        break;
    case OPEN:
        return open_file(scan, subject,
                         mentions(call, "WRONLY") || mentions(call, "RDWR") ? "w" : next.text);
    case CREATE:
        return open_file(scan, subject, "w");
    case COPY:
        if (subject.taints & TAINT_SOCKET || strstr(subject.text, "://"))
            act_write(scan, next.text, read_source(scan, subject, 0));
        else
            act_copy(scan, subject.text, next.text);
        break;
    case MOVE:
        return as_python(scan, "shutil.move", subject, next);
    case CHANGE_DIRECTORY:
        /* The change often lasts only for a block, whose end is not followed. */
        act_change_directory(scan, reader->is_ruby ? HOLE : subject.text);
        break;
    default:
        return as_python(scan, "os.chmod", subject, other);
    }
    return unknown_value(0);
}

static struct value act(struct generic_reader *reader, const struct library_function *function,
                        struct value subject, const struct generic_call *call, struct words rest)
{
    if (function->effect <= CHANGE_MODE)
        return act_on_file(reader, function, subject, call, rest);
    struct scan *scan = reader->scan;
    struct value next = at(rest, 0), result = unknown_value(0);
    switch (function->effect) {
    case CONNECT:
        return call->arguments.count || !is_unknown(subject.text)
                   ? connect_to(scan, subject, call->taints)
                   : unknown_value(TAINT_SOCKET);
    case LISTEN:
        return act_listen(scan, "localhost");
    case SET_OPTION:
        if (mentions(call, "CURLOPT_URL"))
            (void)connect_to(scan, at(rest, 1), 0);
        if (mentions(call, "CURLOPT_POSTFIELDS"))
            act_send(scan, subject, call->taints);
        break;
    case DOWNLOAD:
        act_write(scan, next.text, connect_to(scan, subject, 0));
        break;
    case WRITE_STREAM:
        next.taints = words_join(scan, rest, "").taints | (call->taints & TAINT_ENVIRONMENT);
        (void)as_python(scan, "os.write", subject, next);
        return unknown_value(subject.taints & (TAINT_SOCKET | TAINT_REMOTE));
    case FILL:
        if (reader->last_variable && rest.count)
            reader->last_variable->value = unknown_value(subject.taints & ~TAINT_FILE);
        return unknown_value(subject.taints & ~TAINT_FILE);
    case PIPE:
        return as_python(scan, "os.write", next, unknown_value(subject.taints));
    case ATTACH:
        if (reader->is_ruby || call->receiver.taints & TAINT_INTERPRETER)
            act_attach(scan, "its standard input", subject);
        return call->receiver;
    case EVALUATE:
        generic_evaluate(reader, subject);
        break;
    case RUN_FILE:
        /* The request's own sources are read anyway. */
        result = strstr(subject.text, "://") ? read_source(scan, subject, 0)
                                             : act_read_open(scan, subject.text);
        if ((result.taints |= subject.taints) & TAINT_SOCKET)
            generic_evaluate(reader, unknown_value(result.taints));
        return unknown_value(0);
    default:
        scan_note(scan, ACT_SPAWN, call->path, 0);
        return call->receiver;
    }
    return result;
}

struct value generic_apply(struct generic_reader *reader, const struct library_function *function,
                           const struct generic_call *call)
{
    struct scan *scan = reader->scan;
    bool is_method = function->subject == RECEIVER;
    struct value subject = is_method ? call->receiver : at(call->arguments, function->subject);
    struct words rest = words_after(call->arguments, function->subject + 1);
    if (function->effect < DELETE)
        return work_out(reader, function->effect, subject, call, rest);

    unsigned within = scan->within;
    if (generic_is_guarded(reader, call->text.data,
                           function->effect <= CHANGE_MODE ? subject.text : NULL))
        scan->within |= WITHIN_GUARD;
    if (reader->handles_errors && function->effect != EVALUATE)
        scan->within |= WITHIN_TRIAL;
    generic_set_line(reader, call->text.data);
    struct value result = act(reader, function, subject, call, rest);
    scan->within = within;
    return result;
}
