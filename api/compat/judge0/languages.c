#include "api/compat/judge0/languages.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/locate.h"
#include "languages/discovery.h"

enum { FIRST_CE_ID = 43, MAX_ID = 999 };

/* Judge0 has an id for each version of a language, and all of them lead to the one that is
 * installed. Callers search the names, so those keep Judge0's shapes. */
static const struct known_language {
    const char *language, *title, *tool, *source_file;
    int ids[8];
} known[] = {
    {"python", "Python", "", "script.py", {10, 33, 71, 92, 100, 109, 113}},
    {"javascript", "JavaScript", "Node.js ", "script.js", {63, 93, 97, 102}},
    {"typescript", "TypeScript", "Node.js ", "script.ts", {74, 94, 101}},
    {"bash", "Bash", "", "script.sh", {46}},
    {"bash", "Multi-file program", NULL, NULL, {MULTI_FILE_ID}},
    {"c", "C", "GCC ", "main.c", {1, 48, 49, 50, 75, 103, 104, 110}},
    {"cpp", "C++", "GCC ", "main.cpp", {2, 52, 53, 54, 76, 105}},
    {"java", "Java", "OpenJDK ", "Main.java", {4, 62, 91}},
    {"go", "Go", "", "main.go", {60, 95, 106, 107}},
    {"rust", "Rust", "", "main.rs", {73, 108}},
    {"ruby", "Ruby", "", "script.rb", {72}},
    {"php", "PHP", "", "script.php", {68, 98}},
    {"r", "R", "", "script.r", {80, 99}},
};

static struct known_language look_up(int64_t id)
{
    /* An id in a language's own file comes first. */
    auto_free char *text = xformat("%" PRId64, id);
    const struct language *own = language_of_protocol("judge0", text);
    if (own)
        return (struct known_language){own->name, own->name, "", own->file};
    for (size_t row = 0; row < COUNT_OF(known); row++)
        for (size_t i = 0; i < COUNT_OF(known[row].ids); i++)
            if (known[row].ids[i] == id)
                return known[row];
    return (struct known_language){0};
}

bool judge0_language_find(enum flavor flavor, int64_t id, struct judge0_language *ret)
{
    if (id < (flavor == FLAVOR_CE ? FIRST_CE_ID : 1) || id > MAX_ID)
        return false;
    struct known_language row = look_up(id);
    const struct language *language = row.language ? language_find(row.language) : NULL;
    if (!language || !language_confirm(language))
        return false;
    *ret = (struct judge0_language){id, language, row.source_file};
    if (row.tool)
        (void)snprintf(ret->name, sizeof ret->name, "%s (%s%s)", row.title, row.tool,
                       language_version(language));
    else
        (void)snprintf(ret->name, sizeof ret->name, "%s", row.title);
    return true;
}

void judge0_language_add_name(json_t *names, int64_t id)
{
    auto_free char *text = xformat("%" PRId64, id);
    const char *language = look_up(id).language;
    if (language)
        (void)json_object_set_new(names, language, json_true());
    else
        language_names_add(names, "judge0", text);
}

static int by_name(const void *left, const void *right)
{
    const struct judge0_language *a = left, *b = right;
    int order = strcasecmp(a->name, b->name);
    return order ? order : (int)(a->id - b->id);
}

static json_t *id_and_name(const struct judge0_language *found)
{
    return json_pack("{s:I, s:o}", "id", (json_int_t)found->id, "name", json_of_text(found->name));
}

json_t *judge0_languages_list(enum flavor flavor)
{
    auto_free struct judge0_language *found = xcalloc(MAX_ID, sizeof *found);
    size_t count = 0;
    for (int64_t id = 1; id <= MAX_ID; id++)
        count += judge0_language_find(flavor, id, &found[count]);
    qsort(found, count, sizeof *found, by_name);
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        (void)json_array_append_new(list, id_and_name(&found[i]));
    return list;
}

static json_t *describe_command(const struct strings *words)
{
    auto_buffer struct buffer line = {0};
    for (size_t i = 0; i < words->count; i++)
        buffer_format(&line, "%s%s", i ? " " : "", words->items[i]);
    return json_of_text(line.data);
}

json_t *judge0_language_describe(const struct judge0_language *found)
{
    static const struct language none;
    const struct language *shown = found->id == MULTI_FILE_ID ? &none : found->language;
    json_t *described = id_and_name(found);
    (void)json_object_update_new(described, json_pack("{s:b, s:s?, s:o, s:o}", "is_archived", false,
                                                      "source_file", shown->file, "compile_cmd",
                                                      describe_command(&shown->compile), "run_cmd",
                                                      describe_command(&shown->run)));
    return described;
}
