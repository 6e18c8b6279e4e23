#include "jobs/artifacts.h"

#include <sys/param.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/json.h"

static size_t size_at(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

static void set_size(json_t *layout, const char *key, size_t size)
{
    if (size)
        (void)json_object_set_new_nocheck(layout, key, json_integer((json_int_t)size));
}

static json_t *describe_result_offsets(const struct outcome *outcome)
{
    const struct output_offsets *offsets = (const void *)outcome->result_offsets.data;
    json_t *list = json_array();
    for (size_t i = 0; i < outcome->result_offsets.size / sizeof *offsets; i++)
        (void)json_array_append_new(
            list, json_pack("[I, I]", (json_int_t)offsets[i].of[0], (json_int_t)offsets[i].of[1]));
    return list;
}

json_t *artifacts_layout(const struct job *job)
{
    const struct outcome *outcome = &job->outcome;
    json_t *layout = json_object();
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        set_size(layout, stream_names[stream], outcome->output[stream].size);
    for (int extra = 0; extra < EXTRA_COUNT; extra++)
        set_size(layout, extra_names[extra], outcome->extras[extra].size);
    size_t errors = outcome->output[STREAM_STDERR].size;
    set_size(layout, "traceback", errors - MIN(job->traceback_start, errors));
    if (outcome->file_count)
        set_size(layout, "inline_bytes", (size_t)job->inline_bytes);
    if (outcome->truncated[STREAM_STDOUT] || outcome->truncated[STREAM_STDERR])
        (void)json_object_set_new(layout, "streamed",
                                  json_pack("[I, I]", (json_int_t)job->so_far.output[0].size,
                                            (json_int_t)job->so_far.output[1].size));
    if (job->switches)
        (void)json_object_set(layout, "switches", job->switches);
    if (outcome->result_offsets.size)
        (void)json_object_set_new(layout, "result_offsets", describe_result_offsets(outcome));
    return layout;
}

/* Files can be huge, so each part is freed as it is added, and the first is moved without a copy.
 */
static void move_to_end(struct buffer *artifact, struct buffer *part)
{
    if (!artifact->data) {
        *artifact = *part;
        *part = (struct buffer){0};
    } else if (part->size) {
        buffer_add(artifact, part->data, part->size);
        buffer_free(part);
    }
}

void artifacts_pack(struct job *job)
{
    struct outcome *outcome = &job->outcome;
    struct buffer *inlined = &job->artifacts[ARTIFACT_INLINE];
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        move_to_end(inlined, &outcome->output[stream]);
    for (int extra = 0; extra < EXTRA_COUNT; extra++)
        move_to_end(inlined, &outcome->extras[extra]);
    if (json_array_size(outcome->results)) {
        size_t start = inlined->size;
        json_add_to(inlined, outcome->results, 0);
        set_size(job->layout, "results", inlined->size - start);
    }
    struct file_walk walk = file_walk_begin(job);
    for (size_t i = 0; file_walk_next(&walk); i++)
        move_to_end(&job->artifacts[walk.artifact], &outcome->files[i].content);
}

int64_t artifacts_size(const struct job *job)
{
    return (int64_t)(job->artifacts[ARTIFACT_INLINE].size + job->artifacts[ARTIFACT_DOWNLOAD].size);
}

static size_t extra_offset(const struct job *job, int extra)
{
    size_t offset = size_at(job->layout, "stdout") + size_at(job->layout, "stderr");
    for (int earlier = 0; earlier < extra; earlier++)
        offset += size_at(job->layout, extra_names[earlier]);
    return offset;
}

static size_t output_size(const struct job *job)
{
    return extra_offset(job, EXTRA_COUNT);
}

size_t artifacts_traceback_start(const struct job *job)
{
    size_t errors = size_at(job->layout, "stderr");
    return errors - MIN(size_at(job->layout, "traceback"), errors);
}

void artifacts_count(struct job *job)
{
    int64_t bytes = (int64_t)job->artifacts[ARTIFACT_INLINE].size;
    budget_take(&body_budget, bytes - job->counted_bytes);
    job->counted_bytes = bytes;
}

size_t artifacts_inline_size(const struct job *job)
{
    struct file_walk walk = file_walk_begin(job);
    while (file_walk_next(&walk)) {
    }
    return walk.ends[ARTIFACT_INLINE];
}

int artifacts_load(struct job *job, struct error *err)
{
    if (!job->is_unloaded)
        return 0;
    size_t expected = artifacts_inline_size(job);
    auto_buffer struct buffer inlined = {0};
    int r = expected ? store_job_read_inline(job->number, &inlined, err) : 0;
    if (r < 0)
        return r;
    if (inlined.size != expected)
        return fail(err, 0, "the stored output of %s is damaged", job->id);
    move_to_end(&job->artifacts[ARTIFACT_INLINE], &inlined);
    job->is_unloaded = false;
    artifacts_count(job);
    return 0;
}

void artifacts_unload(struct job *job)
{
    buffer_free(&job->artifacts[ARTIFACT_INLINE]);
    json_decref(TAKE(job->outcome.results));
    job->is_unloaded = true;
    artifacts_count(job);
}

static struct bytes inline_part(const struct job *job, size_t offset, size_t size)
{
    return (struct bytes){buffer_bytes(&job->artifacts[ARTIFACT_INLINE]).data + offset, size};
}

struct bytes artifacts_output(const struct job *job, enum stream stream)
{
    size_t offset = stream == STREAM_STDOUT ? 0 : size_at(job->layout, "stdout");
    return inline_part(job, offset, size_at(job->layout, stream_names[stream]));
}

struct bytes artifacts_extra(const struct job *job, enum extra extra)
{
    return inline_part(job, extra_offset(job, extra), size_at(job->layout, extra_names[extra]));
}

struct bytes artifacts_streamed(const struct job *job, enum stream stream)
{
    static const char *const flags[STREAM_COUNT] = {"stdout_truncated", "stderr_truncated"};
    struct bytes output = artifacts_output(job, stream);
    if (json_is_true(json_object_get(job->summary, flags[stream]))) {
        const json_t *streamed = json_array_get(json_object_get(job->layout, "streamed"), stream);
        output.size = MIN(output.size, (size_t)json_integer_value(streamed));
    }
    return output;
}

json_t *artifacts_results(const struct job *job)
{
    if (json_array_size(job->outcome.results))
        return json_incref(job->outcome.results);
    struct bytes text = inline_part(job, output_size(job), size_at(job->layout, "results"));
    json_t *results = text.size ? json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL) : NULL;
    return results ? results : json_array();
}

struct file_walk file_walk_begin(const struct job *job)
{
    return (struct file_walk){
        .job = job,
        .room = size_at(job->layout, "inline_bytes"),
        .ends = {[ARTIFACT_INLINE] = output_size(job) + size_at(job->layout, "results")},
    };
}

bool file_walk_next(struct file_walk *walk)
{
    walk->file = json_array_get(json_object_get(walk->job->summary, "files"), walk->index++);
    if (!walk->file)
        return false;
    walk->size = size_at(walk->file, "size");
    walk->artifact = walk->size <= walk->room ? ARTIFACT_INLINE : ARTIFACT_DOWNLOAD;
    if (walk->artifact == ARTIFACT_INLINE)
        walk->room -= walk->size;
    walk->offset = walk->ends[walk->artifact];
    walk->ends[walk->artifact] += walk->size;
    return true;
}
