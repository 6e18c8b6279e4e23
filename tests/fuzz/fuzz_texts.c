/* The small parsers, each held to what it promises. The first byte picks one. */
#include <ctype.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/results.h"
#include "api/compat/judge0/submission.h"
#include "api/compat/judge0/zip.h"
#include "api/compat/mcp/message.h"
#include "api/compat/mcp/reply.h"
#include "api/compat/mcp/stdio/bridge.h"
#include "api/http/server/address.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/text.h"
#include "base/wire.h"
#include "environments/build_log.h"
#include "environments/requirement.h"
#include "fuzz.h"
#include "jobs/job.h"
#include "languages/preloads.h"
#include "network/pip_config.h"
#include "sandbox/layout.h"
#include "schema/fields.h"

static void try_utf8(struct bytes text)
{
    auto_buffer struct buffer repaired = {0};
    utf8_repair(&repaired, text);
    json_auto_t *by_jansson = json_stringn(text.data, text.size);
    must(utf8_is_valid(text) == (by_jansson != NULL));
    must(utf8_is_valid(text) == bytes_equal(text, buffer_bytes(&repaired)));
    must(utf8_is_valid(buffer_bytes(&repaired)));
    must(utf8_is_valid(utf8_prefix(buffer_bytes(&repaired), text.size / 2)));
}

static void try_base64(struct bytes text)
{
    auto_buffer struct buffer encoded = {0}, decoded = {0}, direct = {0};
    base64_add(&encoded, text);
    must(base64_parse(&decoded, buffer_bytes(&encoded)));
    must(bytes_equal(buffer_bytes(&decoded), text));
    must(base64_parse(&direct, text) || !direct.size);
}

static void try_timestamp(struct bytes text)
{
    int64_t wall = 0, again = 0;
    char written[TIMESTAMP_SIZE];
    const int64_t year_9999 = INT64_C(253370764800) * 1000000;
    if (!parse_timestamp(text.data, &wall) || wall < 0 || wall > year_9999)
        return;
    format_timestamp(wall, written);
    must(parse_timestamp(written, &again) && again == wall);
}

static void try_wire(struct bytes text)
{
    struct wire_reader reader = {text};
    auto_strings struct strings list = {0};
    wire_read_strings(&reader, &list);
    must(list.count <= text.size && reader.rest.size <= text.size);
}

/* A line is a word of the command line. */
static void try_flags(struct bytes text)
{
    static const char *const choices[] = {"warm", "cold", NULL};
    const char *name = NULL;
    int64_t count = 1;
    int start = 0;
    bool quiet = false;
    auto_strings struct strings list = {0}, words = {0}, operands = {0};
    const struct flag flags[] = {
        {"name", FLAG_TEXT, &name, "NAME"},
        {"count", FLAG_INTEGER, &count, "N", .min = 1, .max = 9},
        {"start", FLAG_CHOICE, &start, .choices = choices},
        {"quiet", FLAG_SWITCH, &quiet},
        {"list", FLAG_LIST, &list},
        {0},
    };
    auto_free char *copy = xstrdup(text.data);
    for (char *rest = copy, *word; (word = strsep(&rest, "\n"));)
        strings_add(&words, word);
    struct error err;
    (void)flags_parse(flags, (int)words.count, words.items, &operands, &err);
    must(count >= 1 && count <= 9 && start >= 0 && start <= 1 && (!name || *name));
}

static void try_authority(struct bytes text)
{
    struct authority parts;
    bool is_valid = authority_parse(text.data, &parts);
    must(!is_valid || (*parts.host && strstr(text.data, parts.host)));
    must(is_valid || !authority_is_local(text.data, "own.example:1"));
}

static bool is_normal(const char *path)
{
    auto_free char *closed = xformat("%s/", path);
    return !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../");
}

static void try_paths(struct bytes text)
{
    auto_free char *absolute = e2b_path("/home/user", text.data), *relative = NULL;
    must(*absolute == '/' && (!absolute[1] || is_normal(absolute)));
    struct error err;
    if (workspace_path(text.data, "path", &relative, &err) < 0)
        return;
    auto_free char *whole = xformat(SANDBOX_WORKSPACE "/%s", relative);
    must(is_normal(whole));
}

static void try_event_id(struct bytes text)
{
    auto_job struct job *job = job_allocate(1);
    buffer_add_text(&job->so_far.output[STREAM_STDOUT], "żółw\n");
    auto_event struct job_event event = {0};
    struct error err;
    if (job_next_event(job, text.data, 0, &event, &err) == JOB_EVENT_READY)
        must(event.kind == EVENT_OUTPUT && event.text.size);
}

static void try_imports(struct bytes text)
{
    int preload = preload_for(&(struct program){.code = text});
    must(preload == PRELOAD_BARE || bytes_contain(text, "import"));
}

/* What a program made, as E2B's and MCP's clients get it. */
static void try_results(struct bytes text)
{
    json_auto_t *content = json_of_bytes(text);
    struct rich_result rich = {
        {{"text/plain", json_bytes(content)}, {"application/json", json_bytes(content)}}, 2};
    json_auto_t *for_e2b = e2b_describe_result(&rich);
    must_be_sendable(for_e2b);

    struct reply reply = {0};
    reply_add_excerpt(&reply, json_bytes(content), piece_size_for(text.size));
    must(utf8_is_valid(buffer_bytes(&reply.text)));
    reply_add_image(&reply, text);
    json_auto_t *for_mcp = reply_finish(&reply);
    must_be_sendable(for_mcp);
}

/* Whatever the relay puts into a header, the service reads the same from it. */
static void try_mcp_header(struct bytes text)
{
    auto_buffer struct buffer header = {0};
    json_auto_t *name = json_of_bytes(text), *versions = mcp_supported_versions();
    mcp_header_encode(&header, json_bytes(name));
    for (size_t i = 0; i < header.size; i++)
        must(isgraph((unsigned char)header.data[i]));

    const char *version = json_string_value(json_array_get(versions, 0));
    json_auto_t *params = json_pack("{s:O, s:{s:s, s:{}}}", "name", name, "_meta", META_VERSION,
                                    version, META_CAPABILITIES);
    struct mcp_message message = {name, "tools/call", params, .is_stateless = true};
    must(!mcp_message_check(&message, &(struct mcp_headers){version, "tools/call", header.data}));
}

/* Makes `fd` a file with this content, and returns what it was. */
static int redirect(int fd, struct bytes content)
{
    int saved = dup(fd);
    auto_close int file = memfd_create("fuzz", 0);
    must(write_all(file, content) == 0 && lseek(file, 0, SEEK_SET) == 0 && dup2(file, fd) == fd);
    return saved;
}

/* `cordon mcp` prints whole lines of JSON, whatever it reads. libcurl refuses this URL's scheme
 * before it opens any socket. */
static void try_mcp_stdio(struct bytes text)
{
    auto_close int input = redirect(STDIN_FILENO, text);
    auto_close int output = redirect(STDOUT_FILENO, bytes_of(""));
    auto_buffer struct buffer printed = {0};
    sigset_t blocked;
    struct error err;
    (void)pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    must(bridge_run(&(struct upstream){"none://localhost"}, &(struct own_service){.log_fd = -1},
                    &err) >= 0);
    (void)pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    must(lseek(STDOUT_FILENO, 0, SEEK_SET) == 0 && read_all(STDOUT_FILENO, MIB, &printed) >= 0);
    must(dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0);

    for (char *rest = printed.data, *line; rest && *rest;) {
        line = strsep(&rest, "\n");
        must(rest != NULL);
        must_be_json(bytes_of(line));
    }
}

/* What passes is one harmless word of pip's command line. */
static void try_requirement(struct bytes text)
{
    if (!requirement_fault(text))
        must(isalnum((unsigned char)*text.data) && strlen(text.data) == text.size &&
             !strpbrk(text.data, "/\\:@;#$\n\r\t"));
    if (is_environment_name(text.data))
        must(*text.data != '.' && !strpbrk(text.data, "/ \n"));
}

static void try_pip_config(struct bytes text)
{
    json_auto_t *sections = NULL;
    struct error err;
    int r = pip_config_parse(text, &sections, &err);
    must(r < 0 ? !sections && *err.message : json_is_object(sections));
}

/* The text is a setting, and then a build prints it, in pieces. */
static void try_secrets(struct bytes text)
{
    struct build_log log = BUILD_LOG_INIT;
    auto_strings struct strings secrets = {0};
    secrets_add_of_url(&secrets, text.data);
    secrets_add_of_netrc(&secrets, text.data);
    strings_add_all(&log.secrets, &secrets);
    for (struct bytes rest = bytes_of(text.data); rest.size;) {
        struct bytes piece = {rest.data, MIN(rest.size, piece_size_for(text.size))};
        build_log_add(&log, piece);
        rest = bytes_after(rest, piece.size);
    }
    build_log_add(&log, bytes_of("\n"));
    auto_free char *kept = build_log_end(&log);
    must(utf8_is_valid(bytes_of(kept)));
    /* Redaction goes by lines, and writes stars and U+FFFD of its own. */
    for (size_t i = 0; i < secrets.count; i++)
        must(!strstr(kept, secrets.items[i]) || strpbrk(secrets.items[i], "\n*\xEF\xBF\xBD"));
}

static void try_arguments(struct bytes text)
{
    auto_strings struct strings words = {0};
    (void)split_arguments(text.data, &words);
    for (size_t i = 0; i < words.count; i++)
        must(!strpbrk(words.items[i], "$&;<>|`"));
}

static int count_reserved(void *left, int64_t bytes, __attribute__((unused)) struct error *err)
{
    *(int64_t *)left += bytes;
    return 0;
}

static void check_unpacked(void *left, const char *path, struct buffer *content,
                           __attribute__((unused)) bool is_executable)
{
    *(int64_t *)left -= (int64_t)content->size;
    auto_free char *full = xformat(SANDBOX_WORKSPACE "/%s", path);
    auto_free char *normal = xstrdup(full);
    path_normalize(normal);
    must(*(int64_t *)left >= 0 && content->size <= MIB && !strcmp(full, normal));
}

static void try_zip(struct bytes archive)
{
    int64_t left = 0;
    struct error err;
    (void)zip_unpack(archive, &(struct zip_reader){&left, MIB, count_reserved, check_unpacked},
                     &err);
}

FUZZ(input)
{
    /* seeds.py uses these letters. */
    static void (*const parsers[UINT8_MAX + 1])(struct bytes) = {
        ['a'] = try_authority, ['b'] = try_base64,  ['c'] = try_pip_config, ['d'] = try_timestamp,
        ['e'] = try_event_id,  ['f'] = try_flags,   ['h'] = try_mcp_header, ['i'] = try_imports,
        ['m'] = try_mcp_stdio, ['o'] = try_results, ['p'] = try_paths,      ['r'] = try_requirement,
        ['s'] = try_secrets,   ['u'] = try_utf8,    ['w'] = try_wire,       ['j'] = try_arguments,
        ['z'] = try_zip,
    };
    void (*parser)(struct bytes) = parsers[(uint8_t)input.data[0]];
    if (parser)
        parser(bytes_after(input, 1));
}
