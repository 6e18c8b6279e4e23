#include "sessions/saved/root.h"

#include "base/cleanup.h"
#include "sessions/saved/state.h"

int root_read(const struct image *image, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    int r = image_read_chunk(image, &image->root, &text, err);
    if (r < 0)
        return r;
    json_auto_t *root = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    if (json_integer_value(json_object_get(root, "format")) != ROOT_FORMAT)
        return refuse(err, ERROR_CONFLICT, "This was saved by a later version of Cordon.");
    *ret = TAKE(root);
    return 0;
}

int state_summarize(const struct image *image, json_t **ret, struct error *err)
{
    json_auto_t *root = NULL;
    int r = root_read(image, &root, err);
    if (r >= 0)
        *ret = json_incref(json_object_get(root, "summary"));
    return r;
}
