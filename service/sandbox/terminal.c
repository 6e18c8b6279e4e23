#include "sandbox/terminal.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <termios.h>

#include "base/cleanup.h"
#include "sandbox/files.h"
#include "sandbox/layout.h"

/* /dev and /dev/pts are mount points, so no program can put anything else at this path. */
static int open_master(const struct sandbox *sandbox)
{
    struct open_how how = {.flags = O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    const char *path = OUTER_DISK "/dev/pts/ptmx";
    return (int)syscall(SYS_openat2, sandbox_root_fd(sandbox), path + 1, &how, sizeof how);
}

/* Without this, a backspace would erase one byte of a character. */
static int expect_utf8(int terminal)
{
    struct termios modes;
    if (tcgetattr(terminal, &modes) < 0)
        return -1;
    modes.c_iflag |= IUTF8;
    return tcsetattr(terminal, TCSANOW, &modes);
}

int terminal_open(const struct sandbox *sandbox, struct terminal_size size, int *ret_master,
                  int *ret_slave, struct error *err)
{
    AS_SANDBOX_USER; /* The slave belongs to whoever opens the master. */
    auto_close int master = open_master(sandbox);
    if (master < 0 && errno == ENOSPC)
        return refuse(err, ERROR_BUSY,
                      "No terminal is free. A session has at most %d, with those that its programs "
                      "open, and the host has kernel.pty.max in all.",
                      SANDBOX_MAX_TERMINALS);
    if (master < 0 && errno == EACCES)
        return refuse(err, ERROR_CONFLICT,
                      "A program has changed permissions so that /dev/ptmx cannot be opened.");
    if (master < 0 || unlockpt(master) < 0)
        return fail(err, errno, "cannot open a terminal: %m");
    auto_close int slave = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (slave < 0 || expect_utf8(slave) < 0)
        return fail(err, errno, "cannot set up a terminal: %m");
    int r = terminal_resize(master, size, err);
    if (r < 0)
        return r;
    *ret_master = take_fd(&master);
    *ret_slave = take_fd(&slave);
    return 0;
}

int terminal_resize(int master, struct terminal_size size, struct error *err)
{
    struct winsize window = {.ws_row = size.rows, .ws_col = size.columns};
    return ioctl(master, TIOCSWINSZ, &window) < 0 ? fail(err, errno, "cannot size a terminal: %m")
                                                  : 0;
}
