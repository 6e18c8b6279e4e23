#include "languages/language.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stddef.h>

#include "base/alloc.h"
#include "base/assets.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"

enum { MAX_FILE_BYTES = 65536, MAX_NAME_SIZE = 32, DEFAULT_POSITION = 1000 };

extern const struct asset language_assets[];

const char *const syntax_names[] = {"python", "javascript", "bash", "c", "cpp", NULL};
static const char *const warm_start_names[] = {"none", "python", "node", NULL};
static const char *const session_names[] = {"none",       "python",     "bash",
                                            "javascript", "typescript", NULL};
const char *const command_form_names[] = {"first",         "second", "all",
                                          "all_but_first", "joined", NULL};
static const char *const entry_point_names[] = {"none", "java", NULL};
static const char *const standard_library_names[] = {"none", "go", NULL};
static const char *const protocol_names[] = {"dify", "judge0", "sandbox_fusion", NULL};

static struct language *languages;

/* The fields of a file */

struct field {
    const char *name;
    /* Stores the value in `member`. Returns NULL, or else a description of what was expected. */
    const char *(*read)(json_t *value, void *member);
    size_t offset;
    const char *const *choices; /* In place of `read`, for a member that is an enum. */
    bool is_required;
};

static bool is_text(const json_t *value)
{
    return json_string_length(value) > 0;
}

/* Names appear in URLs, messages and prompts, so they are short and plain. */
static bool lower_name(json_t *value)
{
    if (!is_text(value) || json_string_length(value) > MAX_NAME_SIZE)
        return false;
    auto_free char *name = xstrdup(json_string_value(value));
    for (char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("+#._-", *at))
            return false;
        *at = (char)tolower((unsigned char)*at);
    }
    return json_string_set(value, name) == 0;
}

static const char *read_text(json_t *value, void *member)
{
    *(const char **)member = json_string_value(value);
    return is_text(value) ? NULL : "a string that is not empty";
}

static const char *read_name(json_t *value, void *member)
{
    if (!lower_name(value))
        return "a name of 1 to 32 letters, digits and +#._-";
    *(const char **)member = json_string_value(value);
    return NULL;
}

static const char *read_names(json_t *value, void *member)
{
    size_t i = 0;
    for (; lower_name(json_array_get(value, i)); i++)
        strings_add(member, json_string_value(json_array_get(value, i)));
    return json_is_array(value) && i == json_array_size(value)
               ? NULL
               : "a list of names of 1 to 32 letters, digits and +#._-";
}

static bool is_file_name(const char *name)
{
    return *name && strlen(name) <= NAME_MAX && !strchr(name, '/') && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

static const char *read_file_name(json_t *value, void *member)
{
    *(const char **)member = json_string_value(value);
    return is_file_name(json_bytes(value).data) ? NULL : "a file's name, with no directory";
}

static const char *read_output_path(json_t *value, void *member)
{
    struct bytes path = json_bytes(value);
    *(const char **)member = path.data;
    return is_file_name(path.data + (bytes_start_with(path, "/tmp/") ? strlen("/tmp/") : 0))
               ? NULL
               : "a file's name, alone or after /tmp/";
}

static const char *read_command(json_t *value, void *member)
{
    size_t i = 0;
    for (; json_is_string(json_array_get(value, i)); i++)
        strings_add(member, json_string_value(json_array_get(value, i)));
    return is_text(json_array_get(value, 0)) && i == json_array_size(value)
               ? NULL
               : "a list of strings: a command and its arguments";
}

static const char *read_variables(json_t *value, void *member)
{
    static const char expected[] = "an object that maps names of variables to strings";
    const char *name = NULL;
    json_t *text = NULL;
    json_object_foreach(value, name, text)
    {
        if (!*name || strchr(name, '=') || !json_is_string(text))
            return expected;
        variables_set(member, name, json_string_value(text));
    }
    return json_is_object(value) ? NULL : expected;
}

static const char *read_map(json_t *value, void *member)
{
    static const char expected[] = "an object whose values are strings that are not empty";
    const char *name = NULL;
    json_t *text = NULL;
    json_object_foreach(value, name, text) if (!is_text(text)) return expected;
    *(const json_t **)member = value;
    return json_is_object(value) ? NULL : expected;
}

static const char *read_boolean(json_t *value, void *member)
{
    *(bool *)member = json_is_true(value);
    return json_is_boolean(value) ? NULL : "true or false";
}

static const char *read_position(json_t *value, void *member)
{
    json_int_t position = json_integer_value(value);
    *(int *)member = (int)position;
    return position > 0 && position <= 1000000 ? NULL : "an integer from 1 to 1000000";
}

static const char *read_markers(json_t *value, void *member)
{
    size_t i = 0;
    for (; is_text(json_array_get(value, i)); i++)
        strings_add(member, json_string_value(json_array_get(value, i)));
    return json_is_array(value) && i == json_array_size(value)
               ? NULL
               : "a list of strings that are not empty";
}

static const char *read_threads(json_t *value, void *member)
{
    json_int_t count = json_integer_value(value);
    *(int *)member = (int)count;
    return json_is_integer(value) && count >= 0 && count <= 64 ? NULL : "an integer from 0 to 64";
}

static const char *read_paths(json_t *value, void *member)
{
    const struct strings *paths = member;
    bool is_valid = !read_markers(value, member);
    for (size_t i = 0; i < paths->count; i++)
        is_valid &= *paths->items[i] == '/';
    return is_valid ? NULL : "a list of absolute paths";
}

static const char *read_command_forms(json_t *value, void *member)
{
    bool is_valid = !read_map(value, member);
    const char *names = NULL;
    json_t *form = NULL;
    json_object_foreach(value, names, form)
    {
        is_valid &= name_index(command_form_names, json_bytes(form).data) >= 0;
    }
    return is_valid ? NULL
                    : "an object whose values are first, second, all, all_but_first or joined";
}

static const char *read_lists(json_t *value, void *member)
{
    bool is_valid = json_is_object(value);
    const char *name = NULL;
    json_t *list = NULL;
    json_object_foreach(value, name, list)
    {
        auto_strings struct strings words = {0};
        is_valid &= !read_markers(list, &words);
    }
    *(json_t **)member = value;
    return is_valid ? NULL : "an object whose values are lists of strings";
}

static const char *read_object(json_t *value, __attribute__((unused)) void *member)
{
    return json_is_object(value) ? NULL : "an object";
}

#define AT(member) offsetof(struct language, member)
static const struct field fields[] = {
    {"name", read_name, AT(name), .is_required = true},
    {"aliases", read_names, AT(aliases)},
    {"position", read_position, AT(position)},
    {"file", read_file_name, AT(file), .is_required = true},
    {"entry_point", NULL, AT(entry_point), entry_point_names},
    {"sources", read_markers, AT(sources)},
    {"opening_tags", read_markers, AT(opening_tags)},
    {"system_files", read_paths, AT(system_files)},
    {"package", read_text, AT(package)},
    {"run", read_command, AT(run), .is_required = true},
    {"compile", read_command, AT(compile)},
    {"version", read_command, AT(version)},
    {"prefix", read_command, AT(prefix)},
    {"fallbacks", read_map, AT(fallbacks)},
    {"executable", read_output_path, AT(executable)},
    {"env", read_variables, AT(env)},
    {"line_buffered_env", read_variables, AT(line_buffered_env)},
    {"large_stack", read_boolean, AT(large_stack)},
    {"fixed_stack", read_boolean, AT(fixed_stack)},
    {"crlf_to_lf", read_boolean, AT(crlf_to_lf)},
    {"threads", read_threads, AT(threads)},
    {"out_of_memory", read_markers, AT(out_of_memory)},
    {"denials", read_object},
    {"standard_library", NULL, AT(standard_library), standard_library_names},
    {"warm_start", NULL, AT(warm_start), warm_start_names},
    {"session", NULL, AT(session), session_names},
    {"environments", read_boolean, AT(uses_environments)},
    {"rules", NULL, AT(rules), syntax_names},
    {"commands", read_command_forms, AT(commands)},
    {"protocols", read_map, AT(protocols)},
    {"protocol_compile_args", read_lists, AT(protocol_compile_args)},
    {"syntax", read_object},
    {0},
};
static const struct field syntax_fields[] = {
    {"comments", read_markers, AT(syntax.comments)},
    {"block_comments", read_markers, AT(syntax.block_comments)},
    {"strings", read_markers, AT(syntax.strings)},
    {"raw_strings", read_markers, AT(syntax.raw_strings)},
    {"multiline_strings", read_markers, AT(syntax.multiline_strings)},
    {"command_strings", read_markers, AT(syntax.command_strings)},
    {"heredocs", read_markers, AT(syntax.heredocs)},
    {"interpolation", read_markers, AT(syntax.interpolation)},
    {"concatenation", read_markers, AT(syntax.concatenation)},
    {"ambiguous", read_markers, AT(syntax.ambiguous)},
    {"shell", read_boolean, AT(syntax.shell)},
    {0},
};
static const struct field denial_fields[] = {
    {"network", read_markers, AT(network_denials)},
    {"filesystem", read_markers, AT(filesystem_denials)},
    {0},
};
/* These are the file's objects that have fields of their own. */
static const struct {
    const char *name;
    const struct field *fields;
} sections[] = {{"syntax", syntax_fields}, {"denials", denial_fields}};

static int read_field(const struct field *field, const json_t *object, struct language *language,
                      struct error *err)
{
    json_t *value = json_member(object, field->name);
    if (!value)
        return field->is_required ? refuse_field(err, field->name, "is required") : 0;
    void *member = (char *)language + field->offset;
    if (field->read) {
        const char *expected = field->read(value, member);
        return expected ? refuse_field(err, field->name, "expected %s", expected) : 0;
    }
    int choice = name_index(field->choices, json_bytes(value).data);
    if (choice >= 0) {
        *(unsigned *)member = (unsigned)choice;
        return 0;
    }
    auto_buffer struct buffer list = {0};
    add_name_list(&list, field->choices);
    return refuse_field(err, field->name, "expected %s", list.data);
}

static int check_keys(const json_t *object, const char *const *known, struct error *err)
{
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach((json_t *)object, key, value)
    {
        if (name_index(known, key) < 0)
            return refuse_field(err, key, "unknown field; the nearest is %s",
                                nearest_name(known, key));
    }
    return 0;
}

static int read_fields(const struct field *table, const json_t *object, struct language *language,
                       struct error *err)
{
    auto_strings struct strings known = {0};
    for (const struct field *field = table; field->name; field++)
        strings_add(&known, field->name);
    int r = check_keys(object, (const char *const *)known.items, err);
    for (const struct field *field = table; r >= 0 && field->name; field++)
        r = read_field(field, object, language, err);
    return r;
}

/* A strategy is written for one runtime and one way of starting it, so the file must agree. */
static int check_consistency(const struct language *language, struct error *err)
{
    char *const *run = language->run.items;
    bool is_compiled = language->compile.count;
    bool ends_with_file = !strcmp(run[language->run.count - 1], language->file);
    if (language->executable && !is_compiled)
        return refuse_field(err, "executable", "needs a compile command that writes it");
    if (language->protocol_compile_args && !is_compiled)
        return refuse_field(err, "protocol_compile_args", "needs a compile command");
    if (!is_compiled && *run[0] != '/' && strchr(run[0], '/'))
        return refuse_field(err, "run", "nothing is compiled, so %s will not exist", run[0]);
    if (language->warm_start == WARM_START_PYTHON &&
        (is_compiled || language->env.count || language->large_stack || language->run.count != 2 ||
         strcmp(run[0], "python3") != 0 || !ends_with_file || strcmp(run[1], "main.py") != 0))
        return refuse_field(err, "warm_start",
                            "python needs run to be [\"python3\", \"main.py\"] and file to be "
                            "main.py, with no compile, env or large_stack");
    if (language->warm_start == WARM_START_NODE &&
        (language->executable || language->run.count < 2 || !ends_with_file))
        return refuse_field(err, "warm_start", "node needs run to end with %s, and no executable",
                            language->file);
    if (language->standard_library == STANDARD_LIBRARY_GO &&
        (!is_compiled || strcmp(basename(language->compile.items[0]), "go") != 0))
        return refuse_field(err, "standard_library", "go needs compile to start go");
    if (language->session == SESSION_PYTHON && language->warm_start != WARM_START_PYTHON)
        return refuse_field(err, "session", "python needs warm_start to be python too");
    if ((language->session == SESSION_JAVASCRIPT || language->session == SESSION_TYPESCRIPT) &&
        language->warm_start != WARM_START_NODE)
        return refuse_field(err, "session", "%s needs warm_start to be node",
                            session_names[language->session]);
    if (language->session == SESSION_BASH && (is_compiled || strcmp(basename(run[0]), "bash") != 0))
        return refuse_field(err, "session", "bash needs run to start bash, and no compile");
    return 0;
}

static int parse(struct bytes text, struct language *language, struct error *err)
{
    json_error_t syntax;
    text = utf8_without_bom(text);
    language->document = json_loadb(text.data, text.size, JSON_REJECT_DUPLICATES, &syntax);
    if (!language->document)
        return fail(err, EINVAL, "not valid JSON in UTF-8 at line %d: %s", syntax.line,
                    syntax.text);
    if (!json_is_object(language->document))
        return fail(err, EINVAL, "expected a JSON object with name, file and run");

    int r = read_fields(fields, language->document, language, err);
    if (r < 0)
        return r;
    language->has_rules = json_member(language->document, "rules");
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        r = read_fields(sections[i].fields, json_member(language->document, sections[i].name),
                        language, err);
        if (r < 0) {
            error_add_context(err, "%s", sections[i].name);
            return r;
        }
    }
    static const char *const by_protocol[] = {"protocols", "protocol_compile_args"};
    for (size_t i = 0; i < COUNT_OF(by_protocol); i++) {
        r = check_keys(json_member(language->document, by_protocol[i]), protocol_names, err);
        if (r < 0) {
            error_add_context(err, "%s", by_protocol[i]);
            return r;
        }
    }
    return check_consistency(language, err);
}

/* The list */

static void free_lists(const struct field *table, struct language *language)
{
    for (const struct field *field = table; field->name; field++)
        if (field->read == read_names || field->read == read_command ||
            field->read == read_variables || field->read == read_markers ||
            field->read == read_paths)
            strings_free((void *)((char *)language + field->offset));
}

static void free_language(struct language *language)
{
    free_lists(fields, language);
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        free_lists(sections[i].fields, language);
    json_decref(language->document);
    free(language->source);
    free(language);
}

static bool answers_to(const struct language *language, const char *name)
{
    for (size_t i = 0; i < language->aliases.count; i++)
        if (!strcasecmp(name, language->aliases.items[i]))
            return true;
    return !strcasecmp(name, language->name);
}

static int check_distinct(const struct language *language, const struct language *other,
                          struct error *err)
{
    const char *owner = other->source ? other->source : other->name;
    if (answers_to(other, language->name))
        return refuse_field(err, "name", "%s is taken by %s", language->name, owner);
    for (size_t i = 0; i < language->aliases.count; i++)
        if (answers_to(other, language->aliases.items[i]))
            return refuse_field(err, "aliases", "%s is taken by %s", language->aliases.items[i],
                                owner);
    for (const char *const *protocol = protocol_names; *protocol; protocol++) {
        const json_t *name = json_object_get(language->protocols, *protocol);
        if (json_equal(name, json_object_get(other->protocols, *protocol)))
            return refuse_field(err, "protocols", "%s's %s is taken by %s", *protocol,
                                json_string_value(name), owner);
    }
    return 0;
}

static void remove_replaced(struct language *replacement)
{
    for (struct language **link = &languages; *link; link = &(*link)->next) {
        struct language *old = *link;
        if (old->source || strcmp(old->name, replacement->name) != 0)
            continue;
        if (!json_member(replacement->document, "position"))
            replacement->position = old->position;
        *link = old->next;
        free_language(old);
        return;
    }
}

static int add(const char *source, struct bytes text, struct error *err)
{
    struct language *language = NEW(struct language);
    sha256_hex(text, language->digest);
    language->position = DEFAULT_POSITION;
    language->source = source ? xstrdup(source) : NULL;
    int r = parse(text, language, err);
    if (r < 0) {
        free_language(language);
        return r;
    }
    if (source)
        remove_replaced(language);
    struct language **link = &languages;
    while (*link &&
           ((*link)->position == language->position ? strcmp((*link)->name, language->name) < 0
                                                    : (*link)->position < language->position))
        link = &(*link)->next;
    language->next = *link;
    *link = language;
    return 0;
}

/* This waits until all files are read, since one may take a name that another gives up. */
static int check_all_distinct(bool only_built_in, struct error *err)
{
    for (const struct language *language = languages; language; language = language->next) {
        for (const struct language *other = languages; other; other = other->next) {
            if (other == language || (!language->source && !only_built_in) ||
                check_distinct(language, other, err) == 0)
                continue;
            error_add_context(err, "%s", language->source ? language->source : language->name);
            return -EINVAL;
        }
    }
    return 0;
}

static void add_built_in(void)
{
    struct error err;
    int r = 0;
    for (const struct asset *asset = language_assets; r >= 0 && asset->name; asset++) {
        r = add(NULL, asset_bytes(asset), &err);
        if (r < 0)
            error_add_context(&err, "%s", asset->name);
    }
    if (r < 0 || check_all_distinct(true, &err) < 0) {
        log_error("a built-in language is wrong: %s", err.message);
        abort();
    }
}

struct language *languages_first(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, add_built_in);
    return languages;
}

/* Editors and Kubernetes volumes keep hidden files beside the real ones. */
static int is_language_file(const struct dirent *entry)
{
    const char *extension = strrchr(entry->d_name, '.');
    return *entry->d_name != '.' && extension && !strcasecmp(extension, ".json");
}

static int load_file(const char *directory, const char *name, struct error *err)
{
    auto_free char *path = xformat("%s/%s", directory, name);
    auto_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, path, MAX_FILE_BYTES, &text);
    if (r == -EFBIG)
        r = fail(err, EFBIG, "a language's file may have at most %d bytes", MAX_FILE_BYTES);
    else if (r < 0)
        r = fail(err, -r, "cannot read it: %m");
    else
        r = add(path, buffer_bytes(&text), err);
    if (r < 0)
        error_add_context(err, "%s", path);
    return r;
}

int languages_load(const char *directory, struct error *err)
{
    (void)languages_first();
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_language_file, alphasort);
    if (count < 0)
        return refuse_field(err, "--languages", "cannot read %s: %s", directory, strerror(errno));
    int r = 0;
    for (int i = 0; i < count; i++) {
        if (r >= 0)
            r = load_file(directory, entries[i]->d_name, err);
        free(entries[i]);
    }
    free((void *)entries);
    return r < 0 ? r : check_all_distinct(false, err);
}

/* Questions */

const struct language *language_find(const char *name)
{
    const struct language *language = languages_first();
    while (language && !answers_to(language, name))
        language = language->next;
    return language;
}

const struct language *language_default(void)
{
    return language_find("python");
}

const struct language *language_of_protocol(const char *protocol, const char *name)
{
    for (const struct language *language = languages_first(); language; language = language->next) {
        const char *own = json_text_member(language->protocols, protocol);
        if (own && !strcasecmp(own, name))
            return language;
    }
    return NULL;
}

void language_add_protocol_args(const struct language *language, const char *protocol,
                                struct strings *args)
{
    (void)read_markers(json_object_get(language->protocol_compile_args, protocol), args);
}

void language_protocol_names(const char *protocol, struct strings *names)
{
    for (const struct language *language = languages_first(); language; language = language->next)
        if (json_text_member(language->protocols, protocol))
            strings_add(names, json_text_member(language->protocols, protocol));
}

bool language_is_installed(const struct language *language)
{
    return language->installation.works;
}

const char *language_tool(const struct language *language)
{
    return (language->compile.count ? language->compile : language->run).items[0];
}

void languages_add_list(struct buffer *out, bool (*wanted)(const struct language *language))
{
    auto_strings struct strings names = {0};
    for (const struct language *language = languages_first(); language; language = language->next)
        if (language_is_installed(language) && (!wanted || wanted(language)))
            strings_add(&names, language->name);
    if (names.count)
        add_name_list(out, (const char *const *)names.items);
    else
        buffer_add_text(out, "no language");
}

bool language_has_compiler(const struct language *language)
{
    return language->compile.count;
}

bool language_has_sessions(const struct language *language)
{
    return language->session != SESSION_NONE;
}

bool language_uses_environments(const struct language *language)
{
    return language->uses_environments;
}

void language_add_text(const struct language *language, struct bytes code, struct buffer *out)
{
    for (const char *end;
         language->crlf_to_lf && code.size && (end = memmem(code.data, code.size, "\r\n", 2));) {
        buffer_add(out, code.data, (size_t)(end - code.data));
        code = bytes_after(code, (size_t)(end - code.data) + 1);
    }
    buffer_add(out, code.data, code.size);
}

size_t language_find_opening_tag(const struct language *language, struct bytes code)
{
    for (size_t at = 0; language->opening_tags.count && at < code.size; at++) {
        for (size_t i = 0; i < language->opening_tags.count; i++) {
            struct bytes tag = bytes_of(language->opening_tags.items[i]);
            if (tag.size <= code.size - at && !strncasecmp(code.data + at, tag.data, tag.size))
                return at;
        }
    }
    return code.size;
}

struct buffer language_main_text(const struct language *language, struct bytes code)
{
    struct buffer text = {0};
    /* PHP would print such code and succeed. The tag shares a line, to keep the lines' numbers. */
    if (language->opening_tags.count && language_find_opening_tag(language, code) == code.size)
        buffer_format(&text, "%s ", language->opening_tags.items[0]);
    language_add_text(language, code, &text);
    return text;
}
