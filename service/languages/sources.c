#include "languages/sources.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "languages/java.h"

char *sources_main_file(const struct program *program)
{
    const struct language *language = program->language;
    if (program->main_file)
        return xstrdup(program->main_file);
    return language->entry_point == ENTRY_POINT_JAVA ? java_file_name(program)
                                                     : xstrdup(language->file);
}

const char *sources_rename(const struct program *program, const char *word)
{
    return program->main_file && !strcmp(word, program->language->file) ? program->main_file : word;
}

bool sources_include(const struct language *language, const char *path)
{
    static const char any_directory[] = "**/";
    for (size_t i = 0; i < language->sources.count; i++) {
        const char *pattern = language->sources.items[i];
        if (bytes_start_with(bytes_of(pattern), any_directory)
                ? fnmatch(pattern + strlen(any_directory), basename(path), FNM_PERIOD) == 0
                : fnmatch(pattern, path, FNM_PATHNAME | FNM_PERIOD) == 0)
            return true;
    }
    return false;
}

static void add_path(const struct program *program, const char *path, struct strings *paths)
{
    auto_free char *dotted = xformat("./%s", path);
    bool looks_like_option = *path == '-' || *path == '@';
    if (!strings_contain(&program->compile_args, path) &&
        !strings_contain(&program->compile_args, dotted))
        strings_add(paths, looks_like_option ? dotted : path);
}

void sources_add_paths(const struct program *program, struct strings *paths)
{
    auto_free char *main_file = sources_main_file(program);
    add_path(program, main_file, paths);
    for (size_t i = 0; i < program->file_count; i++)
        if (sources_include(program->language, program->files[i].path))
            add_path(program, program->files[i].path, paths);
}

struct bytes sources_file_text(const struct program *program, const struct input_file *file,
                               struct strings *storage)
{
    const struct language *language = program->language;
    bool is_script = program->compile_script && !strcmp(file->path, program->compile_script);
    if (!is_script && !sources_include(language, file->path))
        return file->content;
    struct bytes content = utf8_without_bom(file->content);
    if (!language->crlf_to_lf || !bytes_contain(content, "\r\n"))
        return content;
    struct buffer text = {0};
    language_add_text(language, content, &text);
    strings_add_owned(storage, text.data);
    return buffer_bytes(&text);
}
