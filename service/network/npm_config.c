#include "network/npm_config.h"

#include <ctype.h>
#include <fcntl.h>
#include <libgen.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "base/limits.h"
#include "base/text.h"
#include "network/pip_config.h"

/* A variable that is not set stays as it was written, unless its name ends with "?". */
static char *fill_in_variables(const char *text)
{
    auto_buffer struct buffer out = {0};
    for (const char *start, *end; (start = strstr(text, "${")) && (end = strchr(start, '}'));
         text = end + 1) {
        bool is_optional = end[-1] == '?';
        auto_free char *name = xmemdup(start + 2, (size_t)(end - start - 2 - is_optional));
        const char *value = getenv(name);
        buffer_add(&out, text, (size_t)((value || is_optional ? start : end + 1) - text));
        buffer_add_text(&out, value ? value : "");
    }
    return xformat("%s%s", buffer_bytes(&out).data, text);
}

/* A word is quoted, or else ends where a comment begins. */
static char *read_word(const char *text)
{
    struct bytes word = bytes_trim(bytes_of(text));
    auto_buffer struct buffer plain = {0};
    json_auto_t *quoted = json_loadb(word.data, word.size, JSON_DECODE_ANY, NULL);
    if (json_is_string(quoted))
        return fill_in_variables(json_string_value(quoted));
    if (word.size >= 2 && *word.data == '\'' && word.data[word.size - 1] == '\'') {
        buffer_add(&plain, word.data + 1, word.size - 2);
        return fill_in_variables(buffer_bytes(&plain).data);
    }
    for (size_t i = 0; i < word.size && !strchr(";#", word.data[i]); i++) {
        i += word.data[i] == '\\' && i + 1 < word.size && strchr("\\;#", word.data[i + 1]);
        buffer_add(&plain, word.data + i, 1);
    }
    word = bytes_trim(buffer_bytes(&plain));
    auto_free char *trimmed = xmemdup(word.data, word.size);
    return fill_in_variables(trimmed);
}

static void set_text(json_t *settings, const char *name, const char *value)
{
    (void)json_object_set_new_nocheck(settings, name, json_string_nocheck(value));
}

void npm_config_parse(struct bytes text, json_t *settings)
{
    text = utf8_without_bom(text);
    auto_free char *copy = xmemdup(text.data, text.size);
    json_auto_t *own = json_object();
    for (char *rest = copy, *value; (value = strsep(&rest, "\r\n"));) {
        value += strspn(value, " \t");
        if (*value == '[') /* npm reads nothing from a section. */
            break;
        auto_free char *name = read_word(strsep(&value, "="));
        if (!*name)
            continue;
        auto_free char *word = read_word(value ? value : "true");
        bool is_list = bytes_end_with(bytes_of(name), "[]");
        name[strlen(name) - (is_list ? 2 : 0)] = '\0';
        const char *earlier = is_list ? json_text_member(own, name) : NULL;
        auto_free char *whole = earlier ? xformat("%s\n%s", earlier, word) : TAKE(word);
        set_text(own, name, whole);
    }
    (void)json_object_update(settings, own);
}

static void read_variables(json_t *settings)
{
    static const char prefix[] = "npm_config_";
    for (char **variable = environ; *variable; variable++) {
        if (strncasecmp(*variable, prefix, strlen(prefix)) != 0)
            continue;
        auto_free char *name = xstrdup(*variable + strlen(prefix));
        char *value = strchr(name, '=');
        if (!value || !value[1])
            continue;
        *value++ = '\0';
        /* A name that starts with a registry's address is kept as it is. */
        for (char *letter = name; *name != '/' && *letter; letter++)
            *letter =
                (char)(*letter == '_' && letter > name ? '-' : tolower((unsigned char)*letter));
        set_text(settings, name, value);
    }
}

static int read_file(const char *given, json_t *settings, struct error *err)
{
    auto_free char *path = expand_home(given);
    auto_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, path, 8 * MIB, &text);
    if (r == -ENOENT || r == -ENOTDIR || r == -EISDIR || r == -EACCES)
        return 0;
    if (r < 0)
        return fail(err, -r, "cannot read npm's configuration file %s: %m", path);
    if (memchr(buffer_bytes(&text).data, '\0', text.size))
        return fail(err, EINVAL, "npm's configuration file %s holds a NUL byte; save it as UTF-8",
                    path);
    npm_config_parse(buffer_bytes(&text), settings);
    return 0;
}

/* It is below the prefix of the first Node on PATH. Debian's npm has it in /etc instead. */
static char *usual_global_file(void)
{
    const char *path = getenv("PATH");
    auto_free char *copy = xstrdup(path ? path : "");
    for (char *rest = copy, *directory; (directory = strsep(&rest, ":"));) {
        auto_free char *program = xformat("%s/node", directory);
        auto_free char *real = realpath(program, NULL);
        if (!real)
            continue;
        auto_free char *file = xformat("%s/etc/npmrc", dirname(dirname(real)));
        if (access(file, F_OK) == 0)
            return TAKE(file);
        break;
    }
    return xstrdup("/etc/npmrc");
}

int npm_config_read(json_t *settings, struct error *err)
{
    json_auto_t *variables = json_object(), *own = json_object();
    read_variables(variables);
    const char *user_file = json_text_member(variables, "userconfig");
    int r = read_file(user_file ? user_file : "~/.npmrc", own, err);
    (void)json_object_update(own, variables);

    auto_free char *usual = usual_global_file();
    const char *global_file = json_text_member(own, "globalconfig");
    if (r >= 0)
        r = read_file(global_file ? global_file : usual, settings, err);
    (void)json_object_update(settings, own);
    return r;
}
