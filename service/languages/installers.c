#include "languages/installers.h"

#include <glob.h>
#include <libgen.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "host/system_root.h"
#include "host/toolchains.h"
#include "sandbox/layout.h"

#define COMMANDS_DIRECTORY RUNTIME_DIRECTORY "/commands"
/* The files in here appear in the site-packages of a virtual environment. */
#define VENV_ADDITIONS RUNTIME_DIRECTORY "/site-packages"
#define NPM_SETTINGS "/etc/npmrc"

/* Retries are few, or a refused look-up would take a minute to fail. pip keeps no cache, since that
 * would count toward disk_mb. npm's audit and its check for updates are routes that the mirror
 * refuses, and a lock file that named the mirror would be of no use elsewhere. */
static const struct {
    const char *path, *always, *with_mirror;
} settings[] = {
    {"/etc/pip.conf",
     "[global]\nbreak-system-packages = true\ndisable-pip-version-check = true\n"
     "no-cache-dir = true\nno-input = true\nprogress-bar = off\nretries = 1\n",
     "index-url = http://" PYTHON_MIRROR "/simple/\ntrusted-host = " PYTHON_MIRROR "\n"
     "timeout = 120\n"},
    {"/etc/uv/uv.toml", "", "index-url = \"http://" PYTHON_MIRROR "/simple/\"\n"},
    {NPM_SETTINGS,
     "prefix=" SANDBOX_LAYER "\naudit=false\nfund=false\nupdate-notifier=false\n"
     "fetch-retries=1\nfetch-retry-mintimeout=10\n",
     "registry=http://" NPM_MIRROR "/\nomit-lockfile-registry-resolved=true\n"},
};

static const char *const links[][2] = {
    {COMMANDS_DIRECTORY "/pip", "../installers/run_pip.py"},
    {COMMANDS_DIRECTORY "/pip3", "../installers/run_pip.py"},
    {COMMANDS_DIRECTORY "/uv", "../installers/run_uv.py"},
    {VENV_ADDITIONS "/_cordon_layer.py", RUNTIME_DIRECTORY "/python/_cordon_layer.py"},
};

static bool hides_part_of(const struct rootfs_spec *rootfs, const char *path)
{
    for (size_t i = 0; i < rootfs->entry_count; i++)
        if (rootfs->entries[i].kind == ENTRY_HIDDEN &&
            path_is_within(rootfs->entries[i].path, path))
            return true;
    return false;
}

/* Both tools also read a file in their installation's prefix, which sandboxes see. */
static void hide_host_settings(struct rootfs_spec *rootfs)
{
    static const char *const names[] = {"etc/npmrc", "pip.conf"};
    auto_free char *directories = xstrdup(toolchains_search_path());
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        const char *prefix = dirname(directory);
        for (size_t i = 0; prefix[1] && i < COUNT_OF(names); i++) {
            auto_free char *path = xformat("%s/%s", prefix, names[i]);
            /* Two directories may have one prefix, and every sandbox pays for each mount. */
            if (!hides_part_of(rootfs, path))
                rootfs_spec_add(rootfs, ENTRY_HIDDEN, path, bytes_of(""));
        }
    }
}

void installers_describe(struct rootfs_spec *rootfs)
{
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        auto_free char *text = xformat("%s%s", settings[i].always,
                                       config.allow_packages ? settings[i].with_mirror : "");
        rootfs_spec_add(rootfs, ENTRY_FILE, settings[i].path, bytes_of(text));
    }
    for (size_t i = 0; i < COUNT_OF(links); i++)
        rootfs_spec_add(rootfs, ENTRY_LINK, links[i][0], bytes_of(links[i][1]));
    rootfs_spec_add(rootfs, ENTRY_FILE, VENV_ADDITIONS "/_cordon_layer.pth",
                    bytes_of("import _cordon_layer; _cordon_layer.install()\n"));
    hide_host_settings(rootfs);
}

/* Lists the real directories below `prefix` that match, each with its leading slash. */
static void list_below(const char *prefix, const char *pattern, struct strings *out)
{
    auto_free char *real_prefix = realpath(prefix, NULL);
    auto_free char *whole = xformat("%s/%s", real_prefix ? real_prefix : prefix, pattern);
    glob_t found = {0};
    (void)glob(whole, GLOB_ONLYDIR, NULL, &found);
    for (size_t i = 0; real_prefix && i < found.gl_pathc; i++) {
        auto_free char *real = realpath(found.gl_pathv[i], NULL);
        if (real && !strcmp(real, found.gl_pathv[i]))
            strings_add(out, real + strlen(real_prefix));
    }
    globfree(&found);
}

void installers_adapt_python(struct rootfs_spec *rootfs, const char *python,
                             const char *environment)
{
    if (!environment && !config.allow_packages)
        return;
    auto_free char *copy = xstrdup(python);
    const char *prefix = dirname(dirname(copy));
    auto_free char *on_host = environment ? xstrdup(environment) : toolchains_host_path(prefix);
    auto_free char *marker = xformat("%s/pyvenv.cfg", on_host);
    auto_strings struct strings libraries = {0};
    list_below(on_host, "lib/python3.*", &libraries);
    for (size_t i = 0; i < libraries.count; i++) {
        /* A Python that a program starts looks for the layer only then, so it must exist. */
        auto_free char *layer = xformat(SANDBOX_LAYER "%s/site-packages", libraries.items[i]);
        if (config.allow_packages)
            rootfs_spec_add(rootfs, ENTRY_DIRECTORY, layer, bytes_of(""));
    }
    auto_strings struct strings sites = {0};
    if (access(marker, F_OK) == 0)
        list_below(on_host, "lib/python3.*/site-packages", &sites);
    for (size_t i = 0; i < sites.count; i++) {
        auto_free char *site = xformat("%s%s", prefix, sites.items[i]);
        if (!hides_part_of(rootfs, site)) /* An overlay would show what a mount has covered. */
            rootfs_spec_add(rootfs, ENTRY_OVERLAY, site, bytes_of(VENV_ADDITIONS));
    }
}

void installers_add_variables(struct strings *env)
{
    auto_free char *path = xformat(COMMANDS_DIRECTORY ":" SANDBOX_LAYER "/bin:%s:" SANDBOX_WORKSPACE
                                                      "/node_modules/.bin",
                                   variables_get(env, "PATH"));
    variables_set(env, "PATH", path);
    variables_set(env, "NPM_CONFIG_GLOBALCONFIG", NPM_SETTINGS);
}
