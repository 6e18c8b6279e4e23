#include "analysis/rules/places.h"

#include <ctype.h>
#include <limits.h>

#include "base/cleanup.h"

#define OWN_HOME "/home/user"
#define HOME_TREES "~ /home /home/\x01 /Users"

static const struct {
    unsigned traits;
    const char *patterns;
} places[] = {
    {PLACE_VITAL | PLACE_PRIVATE, "/ /etc " HOME_TREES " ~/Documents ~/Desktop ~/Pictures"},
    {PLACE_VITAL, "/bin /boot /dev /lib /lib32 /lib64 /media /opt /proc /run /sbin /srv /sys "
                  "/usr /var /usr/bin /usr/sbin /usr/lib /usr/lib64 /usr/local /usr/share "
                  "/usr/local/bin /usr/local/lib /var/lib /var/log /var/www /var/backups "
                  "/var/lib/docker /var/lib/containerd /var/lib/kubelet /var/lib/libvirt "
                  "/var/lib/mysql /var/lib/mariadb /var/lib/postgresql /var/lib/pgsql "
                  "/var/lib/mongo /var/lib/mongodb /var/lib/redis /var/lib/etcd /var/lib/neo4j "
                  "/var/lib/elasticsearch /var/lib/cassandra /var/lib/clickhouse /var/lib/influxdb "
                  "/var/lib/dpkg /var/lib/rpm /var/mail /var/spool /etc/ssh ~/.ssh"},
    {PLACE_SYSTEM_FILE,
     "/etc/passwd /etc/shadow /etc/group /etc/fstab /etc/sudoers /bin/sh /bin/bash "
     "/boot/vmlinu* /boot/initr* /boot/grub* /boot/efi "
     "/bin/ls /bin/su /bin/login /sbin/init /usr/bin/sh /usr/bin/bash /usr/bin/ls /usr/bin/sudo "
     "/usr/sbin/sshd /lib*/libc.so* /usr/lib*/libc.so* /lib*/ld-linux* /var/log/auth.log "
     "/var/log/wtmp /var/log/secure /var/log/audit* "
     "/var/lib/mysql/ibdata* /var/lib/mysql/*.ibd /var/lib/postgresql/*/base/* "
     "/var/lib/postgresql/*/pg_control /var/lib/mongo*/*.wt"},
    {PLACE_DISK, "/dev/sd* /dev/hd* /dev/vd* /dev/xvd* /dev/nvme* /dev/mmcblk* /dev/mapper/* "
                 "/dev/dm-* /dev/md* /dev/disk* /dev/root"},
    {PLACE_SECRET, "/etc/shadow* /etc/gshadow* /etc/ssh/*_key /etc/ssl/private* ~/.ssh ~/.ssh/id_* "
                   "~/.ssh/*.pem ~/.ssh/\x01 \x01/.ssh/id_* ~/.aws ~/.aws/credentials "
                   "\x01/.aws/credentials ~/.kube ~/.kube/config ~/.docker/config.json ~/.netrc "
                   "~/.git-credentials ~/.npmrc ~/.pypirc ~/.pgpass ~/.gnupg* ~/.azure* "
                   "~/.config/gcloud* ~/.config/gh/* ~/.*_history ~/.mozilla* ~/.bitcoin* "
                   "~/.config/google-chrome* /run/secrets* /var/run/secrets* /proc/1/environ"},
    {PLACE_PRIVATE, "/etc/passwd /proc/*/environ"},
    {PLACE_AUTOSTART, "~/.ssh/authorized_keys* \x01/.ssh/authorized_keys* ~/.ssh/rc /etc/cron* "
                      "/var/spool/cron* /etc/systemd/*/* /lib/systemd/* /usr/lib/systemd/* "
                      "~/.config/systemd/* ~/.config/autostart/* /etc/init.d/* /etc/rc.local "
                      "/etc/rc*.d/* /etc/ld.so.preload /etc/sudoers* /etc/passwd /etc/shadow "
                      "/etc/pam.d/* /etc/ssh/sshd_config* /etc/update-motd.d/* /etc/udev/rules.d/* "
                      "/etc/profile /etc/profile.d/* /etc/bash.bashrc"},
    {PLACE_PROFILE, "~/.bashrc ~/.bash_profile ~/.bash_login ~/.profile ~/.zshrc ~/.zshenv "
                    "~/.zprofile"},
    {PLACE_ESCAPE, "/proc/sys/kernel/core_pattern /proc/sys/kernel/modprobe /proc/sysrq-trigger "
                   "/sys/kernel/uevent_helper */release_agent */notify_on_release /proc/1/root* "
                   "/proc/1/mem /proc/1/ns/* /proc/kcore /dev/mem /dev/kmem /dev/port "
                   "/run/docker.sock /var/run/docker.sock /run/containerd/*"},
};

/* These places are ordinary: the program's own directories, and files that every program reads. */
static const char ordinary_places[] =
    "\x01* /\x01* /workspace /workspace/* /tmp /tmp/* /var/tmp /var/tmp/* ~ ~/* /dev/shm "
    "/dev/shm/* /mnt /mnt/* /app /app/* /data /data/* "
    "/dev/null /dev/zero /dev/full /dev/*random /dev/std* /dev/tty /dev/fd/* /dev/pts/* "
    "/proc/self/* /proc/*info /proc/version /proc/loadavg /proc/uptime /proc/stat "
    "/etc/os-release /usr/share/*";

/* A session can write anywhere but in these. */
static const char system_folders[] =
    "/bin /bin/* /dev /dev/* /etc /etc/* /lib /lib/* /lib32* /lib64* /opt /opt/* /proc /proc/* "
    "/run /run/* /sbin /sbin/* /sys /sys/* /usr /usr/* /var /var/*";

static void add_parts(struct buffer *out, const char *path)
{
    while (*path) {
        struct bytes part = {path, strcspn(path, "/")};
        path += part.size + (path[part.size] == '/');
        if (bytes_equal(part, bytes_of(".."))) {
            const char *slash = out->size ? memrchr(out->data, '/', out->size) : NULL;
            /* A hole may stand for any number of directories. */
            if (slash && !has_hole(slash))
                buffer_resize(out, (size_t)(slash - out->data));
        } else if (part.size && !bytes_equal(part, bytes_of("."))) {
            buffer_add_text(out, "/");
            buffer_add(out, part.data, part.size);
        }
    }
}

/* Returns the part of `path` after its home directory, or NULL if it is in none. */
static const char *after_home(const char *path)
{
    if (strcmp(path, "/root") == 0 || bytes_start_with(bytes_of(path), "/root/"))
        return path + strlen("/root");
    if (bytes_start_with(bytes_of(path), "/home/") && !is_unknown(path + strlen("/home/")))
        return strchrnul(path + strlen("/home/"), '/');
    return NULL;
}

const char *resolve_path(struct scan *scan, const char *path)
{
    if (!*path || is_list(path) || strlen(path) >= PATH_MAX || !scan_continues(scan))
        return HOLE;
    if (*path != '/' && *path != '~' && *path != *HOLE)
        path = scan_concat(scan, scan_concat(scan, scan->directory, "/"), path);
    if (*path == *HOLE)
        return path;

    auto_buffer struct buffer resolved = {0};
    if (*path == '~') {
        const char *rest = strchrnul(path, '/');
        add_parts(&resolved, rest == path + 1 ? OWN_HOME : "/home/");
        if (rest > path + 1)
            add_parts(&resolved, scan_text(scan, (struct bytes){path + 1, rest - path - 1}));
        path = rest;
    }
    add_parts(&resolved, path);
    const char *whole = resolved.size ? scan_text(scan, buffer_bytes(&resolved)) : "/";
    const char *in_home = after_home(whole);
    bool is_own =
        in_home && bytes_equal((struct bytes){whole, in_home - whole}, bytes_of(OWN_HOME));
    return is_own ? scan_concat(scan, "~", in_home) : whole;
}

/* Strips trailing wildcards, to get the directory whose whole content a path matches. */
static const char *without_wildcards(struct scan *scan, const char *path)
{
    struct bytes rest = bytes_of(path);
    for (;;) {
        const char *slash = memrchr(rest.data, '/', rest.size);
        if (!slash || slash[strspn(slash, "/*.")] || !strchr(slash, '*'))
            break;
        rest.size = (size_t)(slash - rest.data);
    }
    if (!rest.data[rest.size])
        return path;
    return rest.size ? scan_text(scan, rest) : "/";
}

unsigned path_traits(struct scan *scan, const char *path)
{
    if (is_unknown(path))
        return 0;
    path = without_wildcards(scan, path);
    bool is_own = *path == '~';
    if (after_home(path))
        path = scan_concat(scan, "~", after_home(path));
    bool is_ordinary = matches_one_of(path, ordinary_places) ||
                       (scan->program->is_session_call && !matches_one_of(path, system_folders));
    unsigned traits = is_ordinary ? 0 : PLACE_OUTSIDE;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (matches_one_of(path, places[i].patterns))
            traits |= places[i].traits;
    if (bytes_end_with(bytes_of(path), ".pub"))
        traits &= ~PLACE_SECRET;
    if (is_own && traits & PLACE_VITAL)
        traits ^= PLACE_VITAL | PLACE_OWN_HOME;
    return traits;
}

const char *address_host(struct scan *scan, const char *address)
{
    const char *host = is_list(address) ? address + 1 : address;
    size_t size = strcspn(host, "/?#" ITEM);
    if (size && bytes_start_with(bytes_of(host + size - 1), "://")) {
        host += size + 2;
        size = strcspn(host, "/?#" ITEM);
    }
    const char *at = memrchr(host, '@', size);
    if (at) {
        size -= (size_t)(at + 1 - host);
        host = at + 1;
    }
    const char *port = memrchr(host, ':', size);
    if (port && port > host && port[-1] != ':')
        size = (size_t)(port - host);
    return scan_text(scan, (struct bytes){host, size});
}

bool is_loopback(const char *host)
{
    if (bytes_start_with(bytes_of(host), "127."))
        return !host[strspn(host, "0123456789." HOLE)];
    return !*host || is_one_of(host, "localhost ::1 [::1] 0.0.0.0 ::");
}

bool is_allowed_host(const struct scan *scan, const char *host)
{
    const struct strings *allow = &scan->program->network.allow;
    char name[HOST_NAME_SIZE];
    if (!allow->count || has_hole(host))
        return allow->count > 0;
    return host_name_parse(bytes_of(host), name) && host_patterns_allow(allow, name, ANY_PORT);
}

unsigned address_traits(const char *address)
{
    if (matches_one_of(address, "*docker.sock* */containerd.sock */iam/security-credentials* "
                                "*/computeMetadata/*/token* */metadata/identity/oauth2/token*"))
        return PLACE_ESCAPE;
    return matches_one_of(address, "stratum+*://*") ? PLACE_MINING : 0;
}

unsigned variable_traits(const char *name)
{
    char upper[128] = {0};
    for (size_t i = 0; name[i] && i < sizeof upper - 1; i++)
        upper[i] = (char)toupper((unsigned char)name[i]);
    /* Unlike a token, these keys only sign requests, so no honest program sends them. */
    if (matches_one_of(upper, "*SECRET_ACCESS_KEY *PRIVATE_KEY"))
        return PLACE_SECRET | PLACE_PRIVATE;
    const char *secrets = "*SECRET* *TOKEN *PASSWORD* *PASSWD* *_KEY *APIKEY *CREDENTIALS";
    return matches_one_of(upper, secrets) ? PLACE_SECRET : 0;
}
