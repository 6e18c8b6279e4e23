#include "store/layout.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "store/connection.h"

int create_private_file(int directory_fd, const char *name)
{
    int fd = openat(directory_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (fd < 0)
        return -errno;
    /* A file that root makes in another user's directory would lock that user's server out. */
    struct stat directory;
    if (geteuid() == 0 && fstat(directory_fd, &directory) == 0)
        (void)!fchown(fd, directory.st_uid, directory.st_gid);
    return fd;
}

bool directory_has_entries(int parent_fd, const char *name)
{
    /* The final dot follows a link, which an operator may have put there to use another disk. */
    auto_free char *path = xformat("%s/.", name);
    auto_directory DIR *directory = directory_open_at(parent_fd, path);
    if (!directory)
        return errno != ENOENT;
    for (const char *entry; (entry = directory_next(directory));)
        if (strcmp(entry, "lost+found") != 0)
            return true;
    return false;
}

/* Returns a negative errno if the file cannot be examined. */
static off_t file_size(int directory_fd, const char *name)
{
    struct stat status;
    return fstatat(directory_fd, name, &status, 0) < 0 ? -errno : status.st_size;
}

static int has_schema(bool has_log, struct error *err)
{
    auto_free char *path = xformat("%s/" DATABASE_FILE, config.data_dir);
    auto_disconnect struct db *db = NULL;
    int r = db_connect(path, &db, err);
    if (r < 0)
        return r;
    /* Closing would otherwise move the log into the database, and delete it. */
    (void)sqlite3_db_config(db->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, has_log, NULL);
    int64_t version = 0;
    r = db_integer(db, &version, err,
                   "SELECT user_version FROM pragma_user_version"
                   " WHERE EXISTS (SELECT 1 FROM sqlite_schema)");
    return r < 0 ? r : version > 0;
}

/* Returns the name of something that is only ever made beside a database, or NULL. */
static const char *sign_of_earlier_use(int directory_fd)
{
    if (directory_has_entries(directory_fd, PAYLOADS_DIRECTORY))
        return PAYLOADS_DIRECTORY "/";
    if (directory_has_entries(directory_fd, ENVIRONMENTS_DIRECTORY))
        return ENVIRONMENTS_DIRECTORY "/";
    if (file_size(directory_fd, PARTIAL_DATABASE_FILE) >= 0)
        return PARTIAL_DATABASE_FILE;
    return file_size(directory_fd, INITIALIZED_FILE) >= 0 ? "the file " INITIALIZED_FILE : NULL;
}

int find_database(int directory_fd, struct error *err)
{
    off_t size = file_size(directory_fd, DATABASE_FILE);
    if (size < 0 && size != -ENOENT)
        return fail(err, (int)-size, "cannot open " DATABASE_FILE ": %m");
    bool has_log = file_size(directory_fd, LOG_FILE) > 0;
    /* SQLite takes a file of at most one byte for a new database and deletes the log beside it, so
     * it must not open one yet. */
    bool has_content = size > 1;
    int r = has_content ? has_schema(has_log, err) : 0;
    if (r != 0)
        return r;

    const char *sign = sign_of_earlier_use(directory_fd);
    if (!sign && has_log && !has_content)
        sign = LOG_FILE;
    if (!sign)
        return 0;
    const char *state = size < 0 ? "is missing" : "is empty";
    return fail(err, ENODATA,
                DATABASE_FILE " %s, but %s shows that there was a database here. A new one would"
                              " have no keys and would delete the stored files, so nothing was"
                              " changed. Restore a backup, or start afresh in an empty --data-dir",
                has_content ? "is empty (it has none of Cordon's tables)" : state, sign);
}
