/* SQLite never opens the directory itself, since even a reader writes to the log's index. The copy
 * has links in place of the payload files, which are never changed, only added and removed. */
#include "store/transfer/source.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "store/images.h"
#include "store/jobs_shared.h"
#include "store/layout.h"
#include "store/sessions.h"
#include "store/sqlite/connection.h"
#include "store/transfer/queued_jobs.h"

/* Copying */

/* A shared lock needs no right to write, and keeps out the exclusive one of a server. */
static int keep_servers_out(int directory_fd, struct import_source *source, struct error *err)
{
    struct flock lock = {.l_type = F_RDLCK};
    source->lock_fd = openat(directory_fd, SERVER_LOCK_FILE, O_RDONLY | O_CLOEXEC);
    if (source->lock_fd < 0)
        return errno == ENOENT ? 0 : fail(err, errno, "cannot open " SERVER_LOCK_FILE ": %m");
    if (fcntl(source->lock_fd, F_SETLK, &lock) == 0)
        return 0;
    if (errno != EAGAIN && errno != EACCES)
        return fail(err, errno, "cannot lock " SERVER_LOCK_FILE ": %m");
    (void)fcntl(source->lock_fd, F_GETLK, &lock);
    return fail(err, EBUSY, "it is being served (process %d); stop that server first", lock.l_pid);
}

static int copy_if_present(int from_fd, int to_fd, const char *name, struct error *err)
{
    auto_close int from = openat(from_fd, name, O_RDONLY | O_CLOEXEC);
    if (from < 0)
        return errno == ENOENT ? 0 : fail(err, errno, "cannot read %s: %m", name);
    auto_close int to = create_private_file(to_fd, name);
    int64_t r = to < 0 ? to : copy_all(from, to);
    if (r < 0)
        return fail(err, (int)-r, "cannot make a temporary copy of %s: %m; TMPDIR says where",
                    name);
    return 0;
}

static int link_payloads(const char *directory, int files_fd, struct error *err)
{
    auto_free char *path = xformat("%s/" PAYLOADS_DIRECTORY, directory);
    auto_free char *real = realpath(path, NULL);
    auto_directory DIR *files = real ? directory_open_at(AT_FDCWD, real) : NULL;
    if (!files)
        return errno == ENOENT ? 0 : fail(err, errno, "cannot list " PAYLOADS_DIRECTORY ": %m");
    for (const char *name; (name = directory_next(files));) {
        auto_free char *target = xformat("%s/%s", real, name);
        if (symlinkat(target, files_fd, name) < 0)
            return fail(err, errno, "cannot make a temporary link: %m; TMPDIR says where");
    }
    return 0;
}

static int make_copy(const char *directory, struct import_source *source, struct error *err)
{
    static const char *const copied[] = {DATABASE_FILE, LOG_FILE, SEAL_FILE, INITIALIZED_FILE};
    /* The lock holds back the commits of `cordon keys`. */
    auto_close int from = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (from < 0 || TEMP_FAILURE_RETRY(flock(from, LOCK_SH)) < 0)
        return fail(err, errno, "cannot open it: %m");
    if (faccessat(from, DATABASE_FILE, F_OK, AT_EACCESS) < 0)
        return fail(err, errno,
                    errno == ENOENT ? "it has no " DATABASE_FILE
                                      "; name a single host's data directory, or a whole backup"
                                    : "cannot read it: %m");
    int r = keep_servers_out(from, source, err);
    if (r < 0)
        return r;

    const char *temporary = getenv("TMPDIR");
    auto_free char *path =
        xformat("%s/cordon-import-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(path))
        return fail(err, errno, "cannot create %s: %m; TMPDIR says where", path);
    source->path = TAKE(path);
    auto_close int to = open(source->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (to < 0 || mkdirat(to, PAYLOADS_DIRECTORY, PRIVATE_DIRECTORY_MODE) < 0 ||
        (source->files_fd = openat(to, PAYLOADS_DIRECTORY, O_RDONLY | O_CLOEXEC)) < 0)
        return fail(err, errno, "cannot write in %s: %m", source->path);
    for (size_t i = 0; i < COUNT_OF(copied) && r >= 0; i++)
        r = copy_if_present(from, to, copied[i], err);
    return r < 0 ? r : link_payloads(directory, source->files_fd, err);
}

/* Bringing it up to date */

struct resealing {
    const char *table;
    int64_t position;
};

/* Opening the store has sealed the rest again. Returns 1 while the table has rows left. */
static int reseal_fingerprints(struct db *db, void *argument, struct error *err)
{
    enum { ROWS_PER_COMMIT = 1024 };
    struct resealing *resealing = argument;
    auto_free char *next = xformat("SELECT rowid, fingerprint FROM %s WHERE rowid > ?"
                                   " AND length(fingerprint) >= ? ORDER BY rowid LIMIT 1",
                                   resealing->table);
    auto_free char *update =
        xformat("UPDATE %s SET fingerprint = ? WHERE rowid = ?", resealing->table);
    int r = 0;
    for (int count = 0; count < ROWS_PER_COMMIT && r >= 0; count++) {
        char clear[SHA256_HEX_SIZE];
        auto_rows struct rows rows =
            db_query(db, next, sql_int(resealing->position), sql_int(SHA256_HEX_SIZE));
        if (!rows_next(&rows))
            return rows_check(&rows, err);
        resealing->position = row_int(&rows, 0);
        /* One from before a change of key could not be compared on the single host either. */
        if (open_fingerprint(row_bytes(&rows, 1), clear, err) < 0)
            continue;
        rows_close(&rows);
        auto_free char *sealed = seal_fingerprint(clear);
        r = db_run(db, err, update, sql_text(sealed), sql_int(resealing->position));
    }
    return r < 0 ? r : 1;
}

static int recover_and_reseal(struct error *err)
{
    static const char *const with_fingerprints[] = {"jobs", "keyed_results"};
    int r = store_check_exists(err);
    if (r >= 0)
        r = store_open(STORE_SERVE, err);
    if (r == -EKEYREJECTED)
        return fail(err, EKEYREJECTED,
                    "neither its " SEAL_FILE " nor CORDON_SEAL_KEY opens its sealed values. If it"
                    " was served with another CORDON_SEAL_KEY, put that one in its " SEAL_FILE);
    if (r < 0)
        return r;
    for (size_t i = 0; i < COUNT_OF(with_fingerprints) && r >= 0; i++) {
        struct resealing resealing = {with_fingerprints[i]};
        while ((r = db_write(reseal_fingerprints, &resealing, err)) > 0)
            continue;
    }
    if (r >= 0)
        r = queued_jobs_complete(err);
    images_start();
    store_sessions_recover("the service restarted");
    store_close();
    return r;
}

int import_source_open(const char *directory, struct import_source *source, struct error *err)
{
    int r = make_copy(directory, source, err);
    if (r < 0)
        return r;
    const char *url = TAKE(config.database_url), *data_dir = config.data_dir;
    config.data_dir = source->path;
    r = recover_and_reseal(err);
    config.database_url = url;
    config.data_dir = data_dir;

    auto_free char *path = xformat("%s/" DATABASE_FILE, source->path);
    if (r >= 0)
        r = sqlite_connect(path, &source->db, err);
    return r < 0 ? r : sqlite_script(source->db, "PRAGMA foreign_keys = ON", err);
}

void import_source_close(struct import_source *source)
{
    db_disconnect(&source->db);
    close_fd(&source->files_fd);
    close_fd(&source->lock_fd);
    if (source->path)
        (void)remove_tree_at(AT_FDCWD, source->path);
    free(TAKE(source->path));
}
