/* A table's columns and their types are read from the SQLite schema, so a new column needs nothing
 * here. The columns that only PostgreSQL has say what live replicas are doing, and are left out. */
#include "store/transfer/copier.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/log.h"
#include "base/strings.h"
#include "base/text.h"
#include "store/checksums.h"
#include "store/layout.h"
#include "store/postgresql/connection.h"
#include "store/seal.h"

enum { MAX_COLUMNS = 64, MAX_CHUNK_FILE_BYTES = 64 << 20 };

/* These are the types of SQLite's STRICT tables. A column of the type ANY holds a payload. */
enum column_type { COLUMN_INTEGER, COLUMN_TEXT, COLUMN_BLOB, COLUMN_PAYLOAD };
static const char *const type_names[] = {"INTEGER", "TEXT", "BLOB", "ANY", NULL};

struct row {
    struct strings names;
    enum column_type types[MAX_COLUMNS];
    struct sql_value values[MAX_COLUMNS];
    struct buffer scratch; /* It holds a value that a step has made. */
};

typedef int row_step(struct copier *copier, struct row *row, struct error *err);

struct table {
    const char *name;
    const char *number; /* The column that a sequence fills, if there is one. */
    struct {
        const char *column;
        enum table_id table;
    } references[2]; /* The columns that hold another table's numbers. */
    struct {
        const char *column, *expression;
    } computed;
    const char *imported, *exported; /* Conditions on the rows to copy. NULL means all. */
    /* SQLite's expression for a row in a message. A row without one is not expected to conflict,
     * so it is sent without waiting for the answer. */
    const char *description;
    bool has_bare_payload; /* PostgreSQL has it as a plain blob, whatever its size. */
    row_step *before, *after;
};

static struct sql_value *value_of(struct row *row, const char *column)
{
    return &row->values[name_index((const char *const *)row->names.items, column)];
}

/* Payloads */

static int note_damage(struct copier *copier, const char *name, const char *fault,
                       struct error *err)
{
    if (!copier->salvage)
        return fail(err, EBADMSG, PAYLOADS_DIRECTORY "/%s %s; --salvage imports what is left", name,
                    fault);
    log_error(PAYLOADS_DIRECTORY "/%s %s", name, fault);
    copier->damage_count++;
    return 0;
}

static int import_pieces(struct copier *copier, const char *name, int64_t size, struct error *err)
{
    struct stat status;
    auto_close int fd = openat(copier->files_fd, name, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT)
        return note_damage(copier, name, "is missing", err);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail(err, errno, "cannot read " PAYLOADS_DIRECTORY "/%s: %m", name);
    if (status.st_size != size)
        return note_damage(copier, name, "has the wrong size", err);
    auto_free char *piece = xrealloc(NULL, BLOCK_BYTES, 1);
    int r = 0;
    for (int64_t position = 0; position * BLOCK_BYTES < size && r >= 0; position++) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, piece, BLOCK_BYTES, position * BLOCK_BYTES));
        if (got <= 0)
            return fail(err, got ? errno : EIO, "cannot read " PAYLOADS_DIRECTORY "/%s: %m", name);
        r = db_send(copier->postgresql, err,
                    "INSERT INTO payload_pieces (name, position, data) VALUES (?, ?, ?)",
                    sql_text(name), sql_int(position),
                    sql_blob((struct bytes){piece, (size_t)got}));
    }
    return r;
}

/* A missing piece leaves the file short, which verifying the backup finds. */
static int export_pieces(struct copier *copier, const char *name, struct error *err)
{
    auto_close int fd = create_private_file(copier->files_fd, name);
    int r = fd;
    for (int64_t position = 0; r >= 0; position++) {
        auto_rows struct rows rows = db_query(
            copier->postgresql, "SELECT data FROM payload_pieces WHERE name = ? AND position = ?",
            sql_text(name), sql_int(position));
        if (rows_next(&rows))
            r = write_all(fd, row_bytes(&rows, 0));
        else if (fdatasync(fd) < 0)
            r = -errno;
        else
            return rows_check(&rows, err);
    }
    return fail(err, -r, "cannot write " PAYLOADS_DIRECTORY "/%s: %m", name);
}

static int copy_pieces(struct copier *copier, struct row *row, struct error *err)
{
    const char *name = value_of(row, "name")->bytes.data;
    if (strchr(name, '/'))
        return fail(err, EBADMSG, "the database is damaged: a payload is named %s", name);
    return copier->is_import ? import_pieces(copier, name, value_of(row, "size")->integer, err)
                             : export_pieces(copier, name, err);
}

static int read_chunk_file(struct copier *copier, struct row *row, struct error *err)
{
    struct sql_value *content = value_of(row, "content");
    auto_free char *name = xmemdup(content->bytes.data, content->bytes.size);
    int r = read_file_at(copier->files_fd, name, MAX_CHUNK_FILE_BYTES, &row->scratch);
    content->bytes = buffer_bytes(&row->scratch);
    if (r == -ENOENT)
        return note_damage(copier, name, "is missing", err);
    return r < 0 ? fail(err, -r, "cannot read " PAYLOADS_DIRECTORY "/%s: %m", name) : 0;
}

/* In PostgreSQL a chunk is always whole in its row, and has no checksums. */
static int convert_chunk(struct copier *copier, struct row *row, struct error *err)
{
    struct sql_value *content = value_of(row, "content"), *checksums = value_of(row, "checksums");
    if (!copier->is_import) {
        add_checksums(&row->scratch, content->bytes);
        *checksums = sql_blob(buffer_bytes(&row->scratch));
        return 0;
    }
    *checksums = sql_blob(bytes_of(""));
    int r = content->type == SQL_PAYLOAD_NAME ? read_chunk_file(copier, row, err) : 0;
    struct buffer rekeyed = {0};
    if (r >= 0 && merge_rekey_chunk(copier->image_owners, value_of(row, "owner")->bytes.data,
                                    value_of(row, "digest")->bytes, content->bytes, &rekeyed)) {
        buffer_free(&row->scratch);
        row->scratch = rekeyed;
        content->bytes = buffer_bytes(&rekeyed);
    }
    *content = sql_blob(content->bytes);
    return r;
}

/* The tables, each after those that it refers to */

static const struct table tables[TABLE_COUNT] = {
    [TABLE_SEALED_VALUES] = {"sealed_values", .description = "'the sealed value of ' || name",
                             .imported = "name <> '" SEAL_KEY_CHECK "'"
                                         " AND name NOT IN (SELECT sealed_name FROM image_owners)",
                             .exported = "name NOT LIKE 'session %'"},
    [TABLE_SECRETS] = {"secrets", "id"},
    [TABLE_ENVIRONMENTS] = {"environments", "id", .description = "'the environment ' || name"},
    [TABLE_SESSIONS] = {"sessions", "number", .description = "'the session ' || id"},
    [TABLE_JOBS] = {"jobs"},
    [TABLE_JOB_TAGS] = {"job_tags"},
    [TABLE_BATCHES] = {"batches"},
    [TABLE_CALLBACKS] = {"callbacks"},
    [TABLE_PAYLOADS] = {"payloads", .imported = "holder NOT LIKE 'chunk %'",
                        .exported = "holder <> 'upload'", .after = copy_pieces},
    [TABLE_ANALYSES] = {"analyses", "number", .description = "'the analysis ' || id"},
    [TABLE_RUNTIME_FINDINGS] = {"runtime_findings", .references = {{"analysis", TABLE_ANALYSES}}},
    /* Triggers add the size of each chunk and snapshot to its owner's row, once there is one. */
    [TABLE_CHUNKS] = {"chunks", "number", .has_bare_payload = true, .before = convert_chunk},
    [TABLE_IMAGE_OWNERS] = {"image_owners", .computed = {"used_bytes", BYTES_WITHOUT_SNAPSHOTS}},
    /* An image that only a request holds is removed when the backup is opened. */
    [TABLE_IMAGES] = {"images", "number",
                      .computed = {"is_pending", "CASE WHEN EXISTS (SELECT 1 FROM snapshots"
                                                 " WHERE image = images.number) OR EXISTS (SELECT 1"
                                                 " FROM checkpoints WHERE image = images.number)"
                                                 " THEN 0 ELSE 1 END"}},
    [TABLE_IMAGE_CHUNKS] = {"image_chunks",
                            .references = {{"image", TABLE_IMAGES}, {"chunk", TABLE_CHUNKS}}},
    [TABLE_SNAPSHOTS] = {"snapshots",
                         "number",
                         {{"image", TABLE_IMAGES}},
                         .description = "'the snapshot ' || id"},
    [TABLE_CHECKPOINTS] = {"checkpoints", .references = {{"image", TABLE_IMAGES}}},
    [TABLE_KEYED_RESULTS] = {"keyed_results", .description =
                                                  "'the Idempotency-Key ' || quote(idempotency_key)"
                                                  " || ' of key ' || quote(owner)"},
    [TABLE_KEYS] = {"keys"},
    [TABLE_PORTS] = {"ports"},
};

/* Numbers */

struct reservation {
    const struct table *table;
    int64_t count, offset;
};

/* The lock keeps an insert from taking a number between the two calls. */
static int reserve(struct db *db, void *argument, struct error *err)
{
    struct reservation *reservation = argument;
    auto_free char *lock = xformat("LOCK TABLE %s IN SHARE MODE", reservation->table->name);
    int r = db_run(db, err, lock);
    return r < 0 ? r
                 : db_integer(db, &reservation->offset, err,
                              "SELECT setval(numbers, nextval(numbers) - 1 + ?3) - ?3"
                              " FROM pg_get_serial_sequence(?1, ?2) AS numbers",
                              sql_text(reservation->table->name),
                              sql_text(reservation->table->number), sql_int(reservation->count));
}

int copier_reserve_numbers(struct copier *copier, struct db *other, struct error *err)
{
    int r = 0;
    for (int id = 0; id < TABLE_COUNT && r >= 0; id++) {
        struct reservation reservation = {&tables[id]};
        if (!tables[id].number)
            continue;
        auto_free char *highest =
            xformat("SELECT max(%s) FROM %s", tables[id].number, tables[id].name);
        r = db_integer(copier->sqlite, &reservation.count, err, highest);
        if (r >= 0 && reservation.count)
            r = pg_transact(other, reserve, &reservation, err);
        copier->offsets[id] = reservation.offset;
    }
    return r;
}

static int64_t offset_of(const struct copier *copier, enum table_id id, const char *column)
{
    const struct table *table = &tables[id];
    if (table->number && !strcmp(column, table->number))
        return copier->offsets[id];
    for (size_t i = 0; i < COUNT_OF(table->references); i++)
        if (table->references[i].column && !strcmp(column, table->references[i].column))
            return copier->offsets[table->references[i].table];
    return 0;
}

/* Copying */

struct table_copy {
    struct copier *copier;
    const struct table *table;
    struct row row;
    struct buffer select, insert;
};

static void table_copy_free(struct table_copy *copy)
{
    strings_free(&copy->row.names);
    buffer_free(&copy->row.scratch);
    buffer_free(&copy->select);
    buffer_free(&copy->insert);
}

static int read_columns(struct table_copy *copy, struct error *err)
{
    const struct table *table = copy->table;
    auto_rows struct rows rows = db_query(
        copy->copier->sqlite, "SELECT name, type FROM pragma_table_info(?)", sql_text(table->name));
    while (rows_next(&rows)) {
        int type = name_index(type_names, row_text(&rows, 1));
        if (type < 0 || copy->row.names.count == MAX_COLUMNS)
            return fail(err, ENOTSUP, "cannot copy %s.%s", table->name, row_text(&rows, 0));
        if (type == COLUMN_PAYLOAD && table->has_bare_payload && !copy->copier->is_import)
            type = COLUMN_BLOB;
        copy->row.types[copy->row.names.count] = type;
        strings_add(&copy->row.names, row_text(&rows, 0));
    }
    return rows_check(&rows, err);
}

/* A row's description follows its columns. */
static void write_statements(struct table_copy *copy, enum table_id id)
{
    const struct table *table = copy->table;
    const struct strings *names = &copy->row.names;
    bool is_import = copy->copier->is_import;
    buffer_add_text(&copy->select, "SELECT ");
    buffer_format(&copy->insert, "INSERT INTO %s (", table->name);
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        bool is_computed = table->computed.column && !strcmp(name, table->computed.column);
        int64_t offset = offset_of(copy->copier, id, name);
        buffer_format(&copy->select, "%s", is_computed ? table->computed.expression : name);
        if (offset)
            buffer_format(&copy->select, " + %" PRId64, offset);
        buffer_add_text(&copy->select, ", ");
        buffer_format(&copy->insert, "%s%s", i ? ", " : "", name);
    }
    const char *condition = is_import ? table->imported : table->exported;
    buffer_format(&copy->select, "%s FROM %s WHERE %s",
                  is_import && table->description ? table->description : "NULL", table->name,
                  condition ? condition : "true");
    for (size_t i = 0; i < names->count; i++)
        buffer_add_text(&copy->insert, i ? ", ?" : ") VALUES (?");
    buffer_add_text(&copy->insert, table->description ? ") ON CONFLICT DO NOTHING" : ")");
}

static struct sql_value read_value(const struct rows *rows, int column, enum column_type type)
{
    if (type == COLUMN_TEXT)
        return sql_text(row_text(rows, column));
    if (row_is_null(rows, column))
        return sql_null();
    if (type == COLUMN_INTEGER)
        return sql_int(row_int(rows, column));
    return type == COLUMN_BLOB ? sql_blob(row_bytes(rows, column))
                               : rows->db->operations->payload(rows, column);
}

static int copy_row(struct table_copy *copy, const struct rows *rows, struct error *err)
{
    struct copier *copier = copy->copier;
    const struct table *table = copy->table;
    struct row *row = &copy->row;
    int count = (int)row->names.count;
    if (copier->is_interrupted && copier->is_interrupted())
        return fail(err, EINTR, "it was interrupted");
    for (int i = 0; i < count; i++)
        row->values[i] = read_value(rows, i, row->types[i]);
    buffer_resize(&row->scratch, 0);
    int r = table->before ? table->before(copier, row, err) : 0;
    if (r < 0)
        return r;
    r = (table->description ? db_run_values : db_send_values)(
        copier->is_import ? copier->postgresql : copier->sqlite, err, copy->insert.data,
        (struct sql_values){row->values, row->names.count});
    if (r == 0 && !row_is_null(rows, count))
        return refuse(err, ERROR_CONFLICT, "the database already has %s", row_text(rows, count));
    return r >= 0 && table->after ? table->after(copier, row, err) : r;
}

static int copy_rows(struct table_copy *copy, struct error *err)
{
    const struct copier *copier = copy->copier;
    auto_rows struct rows rows =
        db_query_page(copier->is_import ? copier->sqlite : copier->postgresql, copy->select.data);
    int r = 0;
    while (r >= 0 && rows_next(&rows))
        r = copy_row(copy, &rows, err);
    return r < 0 ? r : rows_check(&rows, err);
}

int copier_copy(struct copier *copier, enum table_id first, enum table_id end, struct error *err)
{
    int r = 0;
    for (enum table_id id = first; id < end && r >= 0; id++) {
        __attribute__((cleanup(table_copy_free))) struct table_copy copy = {copier, &tables[id]};
        r = read_columns(&copy, err);
        if (r < 0)
            return r;
        write_statements(&copy, id);
        r = copy_rows(&copy, err);
    }
    return r < 0 ? r : 0;
}
