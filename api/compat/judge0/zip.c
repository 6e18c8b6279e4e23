#include "api/compat/judge0/zip.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <zip.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/limits.h"
#include "schema/fields.h"

#define FIELD "additional_files"

enum { BYTES_PER_ENTRY = 512 };

static void discard_archive(zip_t **archive)
{
    if (*archive)
        zip_discard(*archive);
}
#define auto_archive __attribute__((cleanup(discard_archive)))

static void close_entry(zip_file_t **file)
{
    if (*file)
        (void)zip_fclose(*file);
}

static void free_source(zip_source_t **source)
{
    zip_source_free(*source);
}
#define auto_source __attribute__((cleanup(free_source)))

/* libzip loads the whole directory before it tells how long that is. Each entry there starts with
 * this signature, so there are at most this many. */
static int64_t count_signatures(struct bytes archive)
{
    static const char signature[] = "PK\1\2";
    int64_t count = 0;
    for (const char *at; (at = memmem(archive.data, archive.size, signature, strlen(signature)));
         count++)
        archive = bytes_after(archive, (size_t)(at - archive.data) + strlen(signature));
    return count;
}

static int open_archive(struct bytes content, zip_t **ret, struct error *err)
{
    __attribute__((cleanup(zip_error_fini))) zip_error_t fault;
    zip_error_init(&fault);
    auto_source zip_source_t *source =
        zip_source_buffer_create(content.data, content.size, 0, &fault);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &fault) : NULL;
    if (!archive)
        return refuse_field(err, FIELD, "expected a zip in base64: %s", zip_error_strerror(&fault));
    (void)TAKE(source); /* The archive owns it now. */
    *ret = archive;
    return 0;
}

/* Returns 0 for an entry from a system that has no modes. */
static mode_t mode_of(zip_t *archive, zip_uint64_t index)
{
    zip_uint8_t system = 0;
    zip_uint32_t attributes = 0;
    (void)zip_file_get_external_attributes(archive, index, 0, &system, &attributes);
    return system == ZIP_OPSYS_UNIX ? attributes >> 16 : 0;
}

/* An entry may lie about its size, so one byte more is asked for, and no more than that. */
static int read_content(zip_t *archive, const zip_stat_t *entry, struct buffer *out,
                        struct error *err)
{
    __attribute__((cleanup(close_entry))) zip_file_t *file =
        zip_fopen_index(archive, entry->index, 0);
    if (!file)
        return refuse_field(err, FIELD, "cannot read \"%s\": %s", entry->name,
                            zip_strerror(archive));
    char *room = buffer_reserve(out, entry->size + 1);
    zip_uint64_t size = 0;
    zip_int64_t got = 0;
    while (size <= entry->size && (got = zip_fread(file, room + size, entry->size + 1 - size)) > 0)
        size += (zip_uint64_t)got;
    if (got < 0 || size != entry->size)
        return refuse_field(err, FIELD, "cannot read \"%s\": %s", entry->name,
                            got < 0 ? zip_file_strerror(file) : "its size is not as stated");
    buffer_resize(out, size);
    return 0;
}

static int unpack_entry(zip_t *archive, zip_uint64_t index, const struct zip_reader *reader,
                        int64_t *total, struct error *err)
{
    zip_stat_t entry;
    if (zip_stat_index(archive, index, 0, &entry) < 0)
        return refuse_field(err, FIELD, "is damaged: %s", zip_strerror(archive));
    /* Some of Windows's tools separate the parts of a path with backslashes. */
    auto_free char *name = xstrdup(entry.name);
    for (char *at = name; (at = strchr(at, '\\'));)
        *at = '/';
    if (bytes_end_with(bytes_of(name), "/"))
        return 0;
    mode_t mode = mode_of(archive, index);
    if (mode & S_IFMT && !S_ISREG(mode))
        return refuse_field(err, FIELD, "\"%s\" is a link or a special file", name);
    if (entry.size > ZIP_MAX_FILE_KB << 10)
        return refuse_field(err, FIELD, "\"%s\" is larger than %d KB", name, ZIP_MAX_FILE_KB);
    *total += (int64_t)entry.size;
    if (*total > reader->max_bytes)
        return refuse_field(err, FIELD, "unpacks to more than the %" PRId64 " MiB of a run's disk",
                            reader->max_bytes / MIB);

    auto_free char *path = NULL;
    auto_buffer struct buffer content = {0};
    int r = workspace_path(name, FIELD, &path, err);
    if (r >= 0)
        r = reader->reserve(reader->context, (int64_t)entry.size, err);
    if (r >= 0)
        r = read_content(archive, &entry, &content, err);
    if (r >= 0)
        reader->add(reader->context, path, &content, mode & S_IXUSR);
    return r;
}

int zip_unpack(struct bytes content, const struct zip_reader *reader, struct error *err)
{
    auto_archive zip_t *archive = NULL;
    int r = reader->reserve(reader->context, count_signatures(content) * BYTES_PER_ENTRY, err);
    if (r >= 0)
        r = open_archive(content, &archive, err);
    if (r < 0)
        return r;
    size_t count = (size_t)zip_get_num_entries(archive, 0);
    r = expect_count(count, ZIP_MAX_ENTRIES, "entries", FIELD, err);
    int64_t total = 0;
    for (size_t i = 0; i < count && r >= 0; i++)
        r = unpack_entry(archive, i, reader, &total, err);
    return r;
}

static bool add_entry(zip_t *archive, const struct input_file *file)
{
    auto_source zip_source_t *source =
        zip_source_buffer(archive, file->content.data, file->content.size, 0);
    zip_int64_t index = source ? zip_file_add(archive, file->path, source, ZIP_FL_ENC_UTF_8) : -1;
    if (index < 0)
        return false;
    (void)TAKE(source);
    zip_uint32_t mode = S_IFREG | (file->is_executable ? 0755U : 0644U);
    return zip_set_file_compression(archive, (zip_uint64_t)index, ZIP_CM_STORE, 0) == 0 &&
           zip_file_set_external_attributes(archive, (zip_uint64_t)index, 0, ZIP_OPSYS_UNIX,
                                            mode << 16) == 0;
}

int zip_pack(const struct input_file *files, size_t count, struct buffer *out, struct error *err)
{
    auto_source zip_source_t *written = zip_source_buffer_create(NULL, 0, 0, NULL);
    auto_archive zip_t *archive =
        written ? zip_open_from_source(written, ZIP_TRUNCATE, NULL) : NULL;
    if (!archive)
        return fail(err, ENOMEM, "cannot begin a zip");
    zip_source_keep(written);
    size_t added = 0;
    while (added < count && add_entry(archive, &files[added]))
        added++;
    if (added < count || zip_close(archive) < 0)
        return fail(err, EIO, "cannot write a zip: %s", zip_strerror(archive));
    (void)TAKE(archive);

    zip_stat_t whole;
    if (zip_source_stat(written, &whole) < 0 || zip_source_open(written) < 0 ||
        zip_source_read(written, buffer_reserve(out, whole.size), whole.size) < 0)
        return fail(err, EIO, "cannot read a zip back");
    buffer_resize(out, out->size + whole.size);
    return 0;
}
