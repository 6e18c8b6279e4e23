#include "environments/pip_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>
#include <pwd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/text.h"

#define SPACE " \t\r"

struct parser {
    const char *wanted_section;
    bool is_in_section;
    struct buffer setting; /* NAME=VALUE, which deeper lines continue; or empty */
    size_t indent;         /* of its first line */
    struct strings *settings;
};

static void trim_end(char *text)
{
    for (size_t size = strlen(text); size && strchr(SPACE, text[size - 1]); size--)
        text[size - 1] = '\0';
}

/* pip takes an empty value for none at all. */
static void end_setting(struct parser *parser)
{
    if (parser->setting.size && parser->is_in_section && strchr(parser->setting.data, '=')[1])
        variables_put(parser->settings, parser->setting.data);
    buffer_free(&parser->setting);
}

static void begin_setting(struct parser *parser, char *line)
{
    char *delimiter = strpbrk(line, "=:");
    if (!delimiter)
        return;
    *delimiter = '\0';
    const char *value = delimiter + 1 + strspn(delimiter + 1, SPACE);
    trim_end(line);
    char *name = line + strspn(line, "-");
    for (char *letter = name; *letter; letter++)
        *letter = (char)(*letter == '-' ? '_' : toupper((unsigned char)*letter));
    buffer_format(&parser->setting, "PIP_%s=%s", name, value);
}

static void parse_line(struct parser *parser, char *line)
{
    trim_end(line);
    size_t indent = strspn(line, SPACE);
    char *text = line + indent;
    if (!*text || *text == '#' || *text == ';')
        return;
    if (parser->setting.size && indent > parser->indent) {
        bool has_value = strchr(parser->setting.data, '=')[1];
        buffer_format(&parser->setting, "%s%s", has_value ? "\n" : "", text);
        return;
    }
    end_setting(parser);
    parser->indent = indent;
    if (*text == '[')
        parser->is_in_section = bytes_equal((struct bytes){text + 1, strcspn(text + 1, "]")},
                                            bytes_of(parser->wanted_section));
    else
        begin_setting(parser, text);
}

void pip_config_parse(struct bytes text, const char *section, struct strings *settings)
{
    text = utf8_without_bom(text);
    auto_free char *copy = xmemdup(text.data, text.size);
    struct parser parser = {.wanted_section = section, .settings = settings};
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));)
        parse_line(&parser, line);
    end_setting(&parser);
}

static const char *variable_or(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

char *path_in_home(const char *path)
{
    char room[4096];
    struct passwd account, *found = NULL;
    (void)getpwuid_r(geteuid(), &account, room, sizeof room, &found);
    return xformat("%s/%s", variable_or("HOME", found ? found->pw_dir : "/nonexistent"), path);
}

/* The weakest first. */
static void list_files(struct strings *files)
{
    const char *chosen = variable_or("PIP_CONFIG_FILE", NULL);
    if (chosen && !strcmp(chosen, "/dev/null"))
        return;
    auto_free char *shared = xstrdup(variable_or("XDG_CONFIG_DIRS", "/etc/xdg"));
    for (char *rest = shared, *directory; (directory = strsep(&rest, ":"));)
        strings_add_owned(files, xformat("%s/pip/pip.conf", directory));
    strings_add(files, "/etc/pip.conf");

    if (!chosen || access(chosen, F_OK) < 0) {
        auto_free char *own = path_in_home(".config");
        strings_add_owned(files, path_in_home(".pip/pip.conf"));
        strings_add_owned(files, xformat("%s/pip/pip.conf", variable_or("XDG_CONFIG_HOME", own)));
    }
    auto_free char *python = xstrdup(config.python);
    strings_add_owned(files, xformat("%s/pip.conf", dirname(dirname(python))));
    if (chosen)
        strings_add(files, chosen);
}

void pip_config_read(struct strings *settings)
{
    auto_strings struct strings files = {0};
    auto_strings struct strings for_install = {0};
    list_files(&files);
    for (size_t i = 0; i < files.count; i++) {
        auto_buffer struct buffer text = {0};
        if (read_file_at(AT_FDCWD, files.items[i], MIB, &text) < 0)
            continue;
        pip_config_parse(buffer_bytes(&text), "global", settings);
        pip_config_parse(buffer_bytes(&text), "install", &for_install);
    }
    for (size_t i = 0; i < for_install.count; i++)
        variables_put(settings, for_install.items[i]);
    for (char **variable = environ; *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (bytes_start_with(bytes_of(*variable), "PIP_") && equals && equals[1])
            variables_put(settings, *variable);
    }
}
