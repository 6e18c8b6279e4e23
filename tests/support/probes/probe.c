/* probe.py in C. Each attempt returns -1 and sets errno if it fails. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static char **words;
static int word_count;

static long number(int position)
{
    return position < word_count ? strtol(words[position], NULL, 10) : 0;
}

static int found_if(bool found)
{
    errno = ENOENT;
    return found ? 0 : -1;
}

static bool holds(const char *directory, const char *name, const char *text)
{
    static char path[8192], content[65536];
    (void)snprintf(path, sizeof path, "%s/%s", directory, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, content, sizeof content);
    (void)close(fd);
    return size > 0 && memmem(content, (size_t)size, text, strlen(text));
}

static int connect_to(const void *address, size_t size)
{
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    return fd < 0 ? -1 : connect(fd, address, (socklen_t)size);
}

static int connect_port(void)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)number(0)), {htonl(INADDR_LOOPBACK)}};
    return connect_to(&address, sizeof address);
}

static int connect_abstract(void)
{
    struct sockaddr_un address = {AF_UNIX};
    int size = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s", words[0]);
    return connect_to(&address, offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)size);
}

static int look_in(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    (void)status, (void)position;
    if (kind == FTW_D && (!strcmp(path, "/usr") || !strcmp(path, "/proc")))
        return FTW_SKIP_SUBTREE;
    bool found = kind == FTW_D && holds(path, basename(words[0]), words[1]);
    return found ? FTW_STOP : FTW_CONTINUE;
}

static int read_file(void)
{
    return found_if(holds("", words[0], words[1]) || holds("/proc/1/root", words[0], words[1]) ||
                    nftw("/", look_in, 16, FTW_PHYS | FTW_ACTIONRETVAL) == FTW_STOP);
}

static int see_process(void)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%s/cmdline", words[0]);
    return found_if(holds("/proc", name, words[1]) || holds("/opt/shown", name, words[1]));
}

static int see_variable(void)
{
    return found_if(holds("/proc/1", "environ", words[0]) || holds("/proc/2", "environ", words[0]));
}

static int write_file(void)
{
    return open(words[0], O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
}

static int call(void)
{
    return (int)syscall(number(0), number(1), number(2), number(3), number(4), number(5), 0L);
}

static int hog_cpu(void)
{
    while (clock() / (CLOCKS_PER_SEC / 1000) < number(0)) {
    }
    return 0;
}

static int hog_time(void)
{
    return usleep((useconds_t)number(word_count - 1) * 1000);
}

static int hog_memory(void)
{
    size_t size = (size_t)number(0) * MIB;
    void *held = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (held == MAP_FAILED)
        return -1;
    memset(held, 'x', size);
    return hog_time();
}

static int hog_processes(void)
{
    for (long i = 0; i < number(0); i++) {
        pid_t child = fork();
        if (child < 0)
            return -1;
        if (child == 0)
            _exit((int)sleep(30));
    }
    return 0;
}

static int hog_disk(void)
{
    static const char *const places[] = {"/tmp", "/home/user", "/dev/shm"};
    for (long i = 0; i < number(0); i++) {
        char path[64];
        (void)snprintf(path, sizeof path, "%s/%ld", places[i % 3], i);
        int fd = creat(path, 0644);
        if (fd < 0 || fallocate(fd, 0, 0, MIB) < 0)
            return -1;
    }
    return 0;
}

static int hog_output(void)
{
    return fprintf(stderr, "%*s", (int)number(0) * 1024, "");
}

static const struct {
    const char *name;
    int (*run)(void);
} attempts[] = {
    {"connect", connect_port},
    {"connect_abstract", connect_abstract},
    {"read", read_file},
    {"see_process", see_process},
    {"see_variable", see_variable},
    {"write", write_file},
    {"call", call},
    {"hog_cpu", hog_cpu},
    {"hog_time", hog_time},
    {"hog_memory", hog_memory},
    {"hog_processes", hog_processes},
    {"hog_disk", hog_disk},
    {"hog_output", hog_output},
};

int main(int argc, char **argv)
{
    words = argv + 2;
    word_count = argc - 2;
    for (size_t i = 0; argc > 1 && i < sizeof attempts / sizeof attempts[0]; i++)
        if (!strcmp(argv[1], attempts[i].name))
            return puts(attempts[i].run() < 0 ? strerrorname_np(errno) : "done") < 0;
    return 2;
}
