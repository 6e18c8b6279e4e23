#include "languages/preloads.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/cleanup.h"

const char *const preload_names[PRELOAD_COUNT] = {"bare", "standard", "numpy", "data"};

/* A larger template takes longer to fork, so it is used only for programs that import these. */
static const char *const triggers[PRELOAD_COUNT] = {
    [PRELOAD_BARE] = "",
    [PRELOAD_STANDARD] =
        " argparse asyncio base64 bisect bs4 cloudpickle collections copy csv dataclasses datetime "
        "decimal docx enum fractions functools hashlib heapq IPython jinja2 json logging lxml "
        "nbformat pathlib PIL pypdf PyPDF2 random re reportlab requests shutil socket statistics "
        "string subprocess sympy tempfile textwrap threading tqdm traceback typing unittest "
        "urllib yaml ",
    [PRELOAD_NUMPY] = " joblib numpy openpyxl pyarrow scipy sklearn ",
    [PRELOAD_DATA] = " matplotlib mpl_toolkits pandas plotly pylab seaborn statsmodels ",
};

/* A variable matches if its NAME=VALUE starts with one of these. */
static const char *const read_by_interpreter[] = {
    "PYTHON", "LD_",   "LC_",     "LANG", "HOME=",       "TZ",        "MALLOC_",
    "GLIBC_", "GCONV", "LOCPATH", "RES_", "SETUPTOOLS_", "__PYVENV_",
};
/* These are read by native code. Any other variable is seen to by
 * inside/python/_cordon/deferred.py, when the program imports its reader. */
static const char *const read_by_libraries[] = {
    "NPY_",     "NUMPY_", "OMP_",     "OPENBLAS_", "GOTO_",   "MKL_",
    "NUMEXPR_", "ARROW_", "OPENSSL_", "DISPLAY",   "WAYLAND",
};

static bool is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '_';
}

static enum preload triggered_by(struct bytes word)
{
    char spaced[32];
    if (word.size + 3 > sizeof spaced)
        return PRELOAD_BARE;
    spaced[0] = ' ';
    memcpy(spaced + 1, word.data, word.size);
    memcpy(spaced + 1 + word.size, " ", 2);
    enum preload preload = PRELOAD_COUNT - 1;
    while (preload > PRELOAD_BARE && !strstr(triggers[preload], spaced))
        preload--;
    return preload;
}

static enum preload triggered_by_line(struct bytes line)
{
    enum preload largest = PRELOAD_BARE;
    for (size_t start = 0, end = 0; start < line.size; start = end + 1) {
        for (end = start; end < line.size && is_name_character(line.data[end]);)
            end++;
        enum preload preload = triggered_by((struct bytes){line.data + start, end - start});
        largest = MAX(largest, preload);
    }
    return largest;
}

/* This goes by the words on lines that say "import". A wrong guess costs only time, since a
 * program sees nothing of a template's modules until it imports them. */
static enum preload triggered_by_source(struct bytes source)
{
    enum preload largest = PRELOAD_BARE;
    for (const char *found;
         source.size && (found = memmem(source.data, source.size, "import", 6));) {
        size_t before = (size_t)(found - source.data);
        const char *start = memrchr(source.data, '\n', before);
        const char *end = memchr(found, '\n', source.size - before);
        start = start ? start : source.data;
        end = end ? end : source.data + source.size;
        enum preload preload = triggered_by_line((struct bytes){start, (size_t)(end - start)});
        largest = MAX(largest, preload);
        source = bytes_after(source, (size_t)(end - source.data));
    }
    return largest;
}

static bool any_starts_with(const struct strings *env, const char *const *prefixes, size_t count)
{
    for (size_t i = 0; i < env->count; i++)
        for (size_t j = 0; j < count; j++)
            if (bytes_start_with(bytes_of(env->items[i]), prefixes[j]))
                return true;
    return false;
}

int preload_allowed_by(const struct strings *env)
{
    if (any_starts_with(env, read_by_interpreter, COUNT_OF(read_by_interpreter)))
        return PRELOAD_NONE;
    if (any_starts_with(env, read_by_libraries, COUNT_OF(read_by_libraries)))
        return PRELOAD_BARE;
    return PRELOAD_COUNT - 1;
}

int preload_for(const struct program *program)
{
    int wanted = (int)triggered_by_source(program->code);
    for (size_t i = 0; i < program->file_count; i++) {
        const struct input_file *file = &program->files[i];
        if (!bytes_end_with(bytes_of(file->path), ".py"))
            continue;
        int preload = (int)triggered_by_source(file->content);
        wanted = MAX(wanted, preload);
    }
    if (program->tools) /* The module `tools` imports json. */
        wanted = MAX(wanted, PRELOAD_STANDARD);
    int allowed = preload_allowed_by(&program->env);
    return MIN(wanted, allowed);
}
