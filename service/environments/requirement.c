#include "environments/requirement.h"

#include <regex.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define NAME "[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?"
#define LIST_OF(item) item "( *, *" item ")*"
#define EXTRAS "\\[ *" LIST_OF(NAME) " *]"
#define SPECIFIER "(===?|~=|!=|<=?|>=?) *v?[0-9][A-Za-z0-9.*+!_-]*"
#define REQUIREMENT "^" NAME "( *" EXTRAS ")?( *" LIST_OF(SPECIFIER) ")?$"

/* pip takes a word that ends in one of these for a file. */
static const char *const archive_suffixes[] = {
    ".whl", ".zip",    ".tar", ".tar.gz", ".tgz",    ".tar.bz2",
    ".tbz", ".tar.xz", ".txz", ".tlz",    ".tar.lz", ".tar.lzma",
};

/* The grammar refuses all of these anyway. They are matched first to give a clearer message. */
static const struct {
    const char *pattern, *fault;
} mistakes[] = {
    {"^ *-", "pip's options are not accepted"},
    {";", "environment markers are not accepted"},
    {"[@:/\\]|^[.~]", "URLs and paths are not accepted; name a package of the index"},
};

static bool matches(const char *pattern, const char *text)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool is_match = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return is_match;
}

static bool names_archive(const char *text, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(archive_suffixes); i++) {
        size_t suffix_size = strlen(archive_suffixes[i]);
        if (size >= suffix_size &&
            !strncasecmp(text + size - suffix_size, archive_suffixes[i], suffix_size))
            return true;
    }
    return false;
}

const char *requirement_fault(struct bytes text)
{
    if (text.size > REQUIREMENT_MAX_BYTES)
        return "it is too long for a requirement";
    auto_free char *word = xmemdup(text.data, text.size);
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        if (matches(mistakes[i].pattern, word))
            return mistakes[i].fault;
    if (strlen(word) != text.size || !matches(REQUIREMENT, word))
        return "expected one package, such as \"pandas\", \"numpy==2.1.*\" or "
               "\"requests[socks]>=2,<3\"";
    if (names_archive(word, text.size) || names_archive(word, strcspn(word, " [=~!<>")))
        return "files are not accepted; name a package of the index";
    return NULL;
}

bool is_environment_name(const char *name)
{
    return strlen(name) <= ENVIRONMENT_NAME_MAX_BYTES &&
           matches("^[A-Za-z0-9][A-Za-z0-9._-]*$", name);
}
