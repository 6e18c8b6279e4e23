#include "host/toolchains.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "sandbox/layout.h"

static const char *const system_trees[] = {"/usr", "/bin", "/sbin"};
static const char *const system_commands[] = {"/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin",
                                              "/sbin"};

static struct strings host_trees, inside_trees; /* Equal positions name the same tree. */
static struct strings command_directories;      /* Host paths, in the order of PATH. */
static struct buffer search_path;
static char *python;
static struct strings variables;

char *toolchains_inside_path(const char *host_path)
{
    for (size_t i = 0; i < host_trees.count; i++)
        if (path_is_within(host_path, host_trees.items[i]))
            return xformat("%s%s", inside_trees.items[i], host_path + strlen(host_trees.items[i]));
    for (size_t i = 0; i < COUNT_OF(system_trees); i++)
        if (path_is_within(host_path, system_trees[i]))
            return xstrdup(host_path);
    return NULL;
}

char *toolchains_host_path(const char *inside_path)
{
    for (size_t i = 0; i < inside_trees.count; i++)
        if (path_is_within(inside_path, inside_trees.items[i]))
            return xformat("%s%s", host_trees.items[i],
                           inside_path + strlen(inside_trees.items[i]));
    return xstrdup(inside_path);
}

bool toolchains_provide(const char *inside_path)
{
    for (size_t i = 0; i < inside_trees.count; i++)
        if (path_is_within(inside_path, inside_trees.items[i]))
            return true;
    return false;
}

/* Showing one of these whole would show far more than an installation. */
bool toolchains_is_too_wide(const char *tree)
{
    static const char *const wide[] = {"/",    "/etc", "/home", "/root", "/tmp",
                                       "/var", "/run", "/dev",  "/proc", "/sys"};
    const char *home = getenv("HOME");
    for (size_t i = 0; i < COUNT_OF(wide); i++)
        if (!strcmp(tree, wide[i]))
            return true;
    return home && path_is_within(home, tree);
}

static int show_tree(const char *flag, const char *tree, struct error *err)
{
    auto_free char *visible = toolchains_inside_path(tree);
    if (visible)
        return 0;
    if (toolchains_is_too_wide(tree))
        return refuse_field(err, flag,
                            "would show all of %s to every program; install it in a directory of "
                            "its own",
                            tree);
    /* Its scripts may have its path built in, so it keeps that unless a writable place covers it.
     */
    strings_add_owned(&inside_trees, writable_place_of(tree)
                                         ? xformat("/opt/toolchains/%zu", host_trees.count)
                                         : xstrdup(tree));
    strings_add(&host_trees, tree);
    return 0;
}

static int add_toolchain(const char *given, struct error *err)
{
    auto_free char *tree = realpath(given, NULL);
    auto_free char *commands = tree ? xformat("%s/bin", tree) : NULL;
    if (!commands || access(commands, X_OK) < 0)
        return refuse_field(err, "--toolchain", "cannot use %s/bin: %s", given, strerror(errno));
    strings_add(&command_directories, commands);
    return show_tree("--toolchain", tree, err);
}

/* PREFIX/bin/python finds its library below PREFIX, so all of that is shown. */
static int show_prefix_of(const char *program, struct error *err)
{
    auto_free char *copy = xstrdup(program);
    auto_free char *visible = toolchains_inside_path(program);
    return visible ? 0 : show_tree("--python", dirname(dirname(copy)), err);
}

static int add_python(struct error *err)
{
    /* The last part of the path is not resolved. In a virtual environment it is a link, and Python
     * finds the environment by where that link is. */
    auto_free char *for_directory = xstrdup(config.python);
    auto_free char *for_name = xstrdup(config.python);
    auto_free char *directory = realpath(dirname(for_directory), NULL);
    auto_free char *real = realpath(config.python, NULL);
    if (!directory || !real || access(real, X_OK) < 0)
        return refuse_field(err, "--python", "cannot run %s: %s", config.python, strerror(errno));
    auto_free char *program = xformat("%s/%s", directory, basename(for_name));

    int r = show_prefix_of(program, err);
    if (r >= 0)
        r = show_prefix_of(real, err);
    if (r < 0)
        return r;
    python = toolchains_inside_path(program);
    if (strcmp(directory, "/usr/bin") != 0)
        strings_add(&command_directories, directory);
    return 0;
}

int toolchains_init(struct error *err)
{
    int r = add_python(err);
    for (size_t i = 0; r >= 0 && i < config.toolchains.count; i++)
        r = add_toolchain(config.toolchains.items[i], err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(system_commands); i++)
        strings_add(&command_directories, system_commands[i]);
    for (size_t i = 0; i < command_directories.count; i++) {
        auto_free char *inside = toolchains_inside_path(command_directories.items[i]);
        buffer_format(&search_path, "%s%s", i ? ":" : "", inside);
    }
    return 0;
}

void toolchains_share(const char *host_path, const char *inside_path)
{
    strings_add(&host_trees, host_path);
    strings_add(&inside_trees, inside_path);
}

void toolchains_set_variable(const char *name, const char *value)
{
    variables_set(&variables, name, value);
}

void toolchains_add_variables(struct strings *env)
{
    variables_put_all(env, &variables);
}

void toolchains_free(void)
{
    strings_free(&variables);
    strings_free(&host_trees);
    strings_free(&inside_trees);
    strings_free(&command_directories);
    buffer_free(&search_path);
    free(TAKE(python));
}

/* Software is often installed in /app, /data or /mnt. A link keeps its path working, where a mount
 * would fall under Landlock's grant for that place. */
static bool needs_link(const char *tree)
{
    const char *place = writable_place_of(tree);
    if (!place || !strcmp(place, tree) || is_permanent_directory(place))
        return false;
    for (size_t i = 0; i < host_trees.count; i++)
        if (host_trees.items[i] != tree && path_is_within(tree, host_trees.items[i]))
            return false;
    return true;
}

void toolchains_describe(struct rootfs_spec *rootfs)
{
    for (size_t i = 0; i < host_trees.count; i++) {
        const char *tree = host_trees.items[i];
        rootfs_spec_add(rootfs, ENTRY_BIND, inside_trees.items[i], bytes_of(tree));
        if (needs_link(tree))
            rootfs_spec_add(rootfs, ENTRY_LINK, tree, bytes_of(inside_trees.items[i]));
    }
}

const char *toolchains_python(void)
{
    return python;
}

const char *toolchains_search_path(void)
{
    return search_path.data;
}

/* A link that leads out of what sandboxes see would dangle there. */
static char *visible_command(const char *host_path)
{
    auto_free char *real = access(host_path, X_OK) == 0 ? realpath(host_path, NULL) : NULL;
    auto_free char *target = real ? toolchains_inside_path(real) : NULL;
    return target ? toolchains_inside_path(host_path) : NULL;
}

char *toolchains_find_command(const char *name)
{
    char *found = *name == '/' ? visible_command(name) : NULL;
    for (size_t i = 0; *name != '/' && !found && i < command_directories.count; i++) {
        auto_free char *candidate = xformat("%s/%s", command_directories.items[i], name);
        found = visible_command(candidate);
    }
    return found;
}

char *toolchains_find_on_own_path(const char *name)
{
    const char *path = getenv("PATH");
    auto_free char *copy = xstrdup(path && !strchr(name, '/') ? path : "");
    for (char *rest = copy; rest;) {
        const char *directory = strsep(&rest, ":");
        auto_free char *candidate = xformat("%s/%s", directory, name);
        if (*directory == '/' && access(candidate, X_OK) == 0)
            return TAKE(candidate);
    }
    return NULL;
}

char *toolchains_adopt_command(const char *name, const char *usual_path)
{
    auto_free char *own = toolchains_find_on_own_path(name);
    char *found = own ? visible_command(own) : NULL;
    if (!found && usual_path && *usual_path == '/')
        found = visible_command(usual_path);
    if (!found)
        return NULL;
    auto_free char *directory = xmemdup(found, (size_t)(strrchr(found, '/') - found));
    strings_add_owned(&command_directories, toolchains_host_path(directory));
    buffer_format(&search_path, ":%s", directory);
    return found;
}
