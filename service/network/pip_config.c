/* pip reads its configuration in two steps, and so does this file.
 *
 * First the files are merged, section by section. A later file replaces an earlier file's value,
 * even with an empty one. Then [global], [install] and the PIP_ variables are applied in that
 * order, and only now are empty values skipped. So `extra-index-url =` switches off the same
 * section of an earlier file, but an empty value in [install] or in a variable leaves [global] in
 * force. */
#include "network/pip_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "base/text.h"

#define SPACE " \t\f\v"

/* The syntax is that of Python's RawConfigParser with its default options. */
struct parser {
    json_t *sections;
    json_t *section;     /* The current section, which is NULL before the first header. */
    const char *name;    /* The setting that more deeply indented lines continue, or NULL. */
    size_t indent;       /* The indentation of that setting's first line. */
    struct buffer value; /* Its value so far. */
};

static char *trim(char *text)
{
    for (size_t size = strlen(text); size && strchr(SPACE, text[size - 1]); size--)
        text[size - 1] = '\0';
    return text + strspn(text, SPACE);
}

/* A path or a password need not be UTF-8, so jansson must not check it. */
static void set_text(json_t *object, const char *name, const char *value)
{
    (void)json_object_set_new_nocheck(object, name, json_string_nocheck(value));
}

static void end_setting(struct parser *parser)
{
    if (parser->name)
        set_text(parser->section, TAKE(parser->name), buffer_bytes(&parser->value).data);
    buffer_free(&parser->value);
}

static const char *begin_section(struct parser *parser, const char *name)
{
    parser->section = json_object_get(parser->sections, name);
    if (parser->section)
        return strcmp(name, "DEFAULT") ? "repeats a section" : NULL;
    parser->section = json_object();
    (void)json_object_set_new_nocheck(parser->sections, name, parser->section);
    return NULL;
}

static const char *begin_setting(struct parser *parser, char *text)
{
    if (!parser->section)
        return "comes before any section, such as [global]";
    char *name = trim(strsep(&text, "=:"));
    if (!text || !*name)
        return "is neither a [section] nor NAME = VALUE";
    for (char *letter = name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    if (json_object_get(parser->section, name))
        return "repeats a setting of its section";
    parser->name = name;
    buffer_add_text(&parser->value, trim(text));
    return NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *parse_line(struct parser *parser, char *line)
{
    size_t indent = strspn(line, SPACE);
    char *text = trim(line);
    if (!*text || *text == '#' || *text == ';')
        return NULL;
    if (parser->name && indent > parser->indent) {
        buffer_format(&parser->value, "%s%s", parser->value.size ? "\n" : "", text);
        return NULL;
    }
    end_setting(parser);
    parser->indent = indent;
    char *bracket = strrchr(text, ']');
    if (*text != '[' || !bracket || bracket == text + 1)
        return begin_setting(parser, text);
    *bracket = '\0';
    return begin_section(parser, text + 1);
}

int pip_config_parse(struct bytes text, json_t **ret, struct error *err)
{
    text = utf8_without_bom(text);
    if (memchr(text.data, '\0', text.size))
        return fail(err, EINVAL, "it holds a NUL byte; save it as UTF-8");
    auto_free char *copy = xmemdup(text.data, text.size);
    json_auto_t *sections = json_object();
    struct parser parser = {.sections = sections};
    const char *fault = NULL;
    int number = 0;
    for (char *line = copy, *next; *line && !fault; line = next, number++) {
        char *end = line + strcspn(line, "\r\n");
        next = end + (strncmp(end, "\r\n", 2) ? *end != '\0' : 2);
        *end = '\0';
        fault = parse_line(&parser, line);
    }
    end_setting(&parser);
    if (fault)
        return fail(err, EINVAL, "line %d %s", number, fault);
    *ret = TAKE(sections);
    return 0;
}

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[strspn(value, SPACE)] ? value : otherwise;
}

char *expand_home(const char *path)
{
    if (*path != '~')
        return xstrdup(path);
    const char *rest = strchrnul(path, '/');
    auto_free char *user = xmemdup(path + 1, (size_t)(rest - path - 1));
    if (!*user && getenv("HOME"))
        return xformat("%s%s", getenv("HOME"), rest);
    char room[4096];
    struct passwd account, *found = NULL;
    if (*user)
        (void)getpwnam_r(user, &account, room, sizeof room, &found);
    else
        (void)getpwuid_r(getuid(), &account, room, sizeof room, &found);
    return found ? xformat("%s%s", found->pw_dir, rest) : xstrdup(path);
}

/* pip's "site" file is in sys.prefix. That is the virtual environment if the interpreter belongs to
 * one, and otherwise the installation that the interpreter's links lead to. */
static char *site_file(void)
{
    auto_free char *given = xstrdup(config.python);
    auto_free char *real = realpath(config.python, NULL);
    const char *prefix = dirname(dirname(given));
    auto_free char *marker = xformat("%s/pyvenv.cfg", prefix);
    if (real && access(marker, F_OK) < 0)
        prefix = dirname(dirname(real));
    return xformat("%s/pip.conf", prefix);
}

/* Lists the files in the order in which they override each other, the weakest first. */
static void list_files(struct strings *files)
{
    const char *chosen = variable_or("PIP_CONFIG_FILE", NULL);
    if (chosen && !strcmp(chosen, "/dev/null"))
        return;
    auto_free char *shared = xstrdup(variable_or("XDG_CONFIG_DIRS", "/etc/xdg"));
    for (char *rest = shared, *directory; (directory = strsep(&rest, ":"));) {
        auto_free char *file = xformat("%s%spip/pip.conf", directory, *directory ? "/" : "");
        strings_add_owned(files, expand_home(file));
    }
    strings_add(files, "/etc/pip.conf");

    if (!chosen || access(chosen, F_OK) < 0) {
        auto_free char *own = expand_home("~/.config");
        strings_add_owned(files, expand_home("~/.pip/pip.conf"));
        strings_add_owned(files, xformat("%s/pip/pip.conf", variable_or("XDG_CONFIG_HOME", own)));
    }
    strings_add_owned(files, site_file());
    if (chosen)
        strings_add(files, chosen);
}

/* pip ignores letter case, takes "-" and "_" for the same, and allows a leading "--". */
static void put_setting(json_t *section, const char *name, const char *value)
{
    auto_free char *variable = xformat("PIP_%s", name + (strspn(name, "-_") >= 2 ? 2 : 0));
    for (char *letter = variable; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    set_text(section, variable, value);
}

/* A section inherits from the [DEFAULT] of its own file, but only if that file has the section. */
static void merge_section(json_t *merged, const json_t *file, const char *section)
{
    json_t *own = json_object_get(file, section), *value = NULL;
    if (!own)
        return;
    json_auto_t *all = json_object();
    (void)json_object_update(all, json_object_get(file, "DEFAULT"));
    (void)json_object_update(all, own);
    const char *name = NULL;
    json_object_foreach(all, name, value) put_setting(merged, name, json_string_value(value));
}

static int merge_file(const char *path, json_t *global, json_t *install, struct error *err)
{
    auto_buffer struct buffer text = {0};
    json_auto_t *file = NULL;
    int r = read_file_at(AT_FDCWD, path, MIB, &text);
    if (r == -ENOENT || r == -ENOTDIR || r == -EISDIR || r == -EACCES || r == -ELOOP)
        return 0; /* pip skips these too. */
    r = r < 0 ? fail(err, -r, "%m") : pip_config_parse(buffer_bytes(&text), &file, err);
    if (r < 0) {
        error_add_context(err, "cannot use pip's configuration file %s", path);
        return r;
    }
    merge_section(global, file, "global");
    merge_section(install, file, "install");
    return 0;
}

static void apply_section(json_t *section, struct strings *settings)
{
    const char *name = NULL;
    const json_t *value = NULL;
    json_object_foreach(section, name, value)
    {
        /* Two of pip's options have a second name, and either name overrides the other. */
        const char *option = !strcmp(name, "PIP_PYPI_URL")          ? "PIP_INDEX_URL"
                             : !strcmp(name, "PIP_DEFAULT_TIMEOUT") ? "PIP_TIMEOUT"
                                                                    : name;
        if (json_string_length(value))
            variables_set(settings, option, json_string_value(value));
    }
}

int pip_config_read(struct strings *settings, struct error *err)
{
    json_auto_t *global = json_object(), *install = json_object(), *variables = json_object();
    auto_strings struct strings files = {0};
    list_files(&files);
    for (size_t i = 0; i < files.count; i++) {
        int r = merge_file(files.items[i], global, install, err);
        if (r < 0)
            return r;
    }
    for (char **variable = environ; *variable; variable++) {
        auto_free char *copy = xstrdup(*variable);
        char *value = copy;
        const char *name = strsep(&value, "=");
        if (value && bytes_start_with(bytes_of(name), "PIP_"))
            put_setting(variables, name + strlen("PIP_"), value);
    }
    apply_section(global, settings);
    apply_section(install, settings);
    apply_section(variables, settings);
    return 0;
}

const char *netrc_next_word(char **rest)
{
    if (!*rest)
        return NULL;
    *rest += strspn(*rest, " \t\r\n");
    bool is_quoted = **rest == '"';
    *rest += is_quoted;
    return strsep(rest, is_quoted ? "\"" : " \t\r\n");
}
