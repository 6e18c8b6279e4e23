#include "api/compat/e2b/traceback.h"

#include "base/cleanup.h"

#define HEADING "Traceback (most recent call last):\n"
#define GROUP_HEADING "  + Exception Group " HEADING
#define CALL_FRAME "  File \"<call "

static const char *const links[] = {
    "\n\nDuring handling of the above exception, another exception occurred:\n\n",
    "\n\nThe above exception was the direct cause of the following exception:\n\n",
};

static struct bytes before(struct bytes text, size_t offset)
{
    return (struct bytes){text.data, offset};
}

/* Tells whether `earlier` ends with a line of a traceback: a frame's, or its heading. */
static bool ends_in_traceback(struct bytes earlier)
{
    if (!bytes_end_with(earlier, "\n"))
        return false;
    const char *previous = memrchr(earlier.data, '\n', earlier.size - 1);
    struct bytes line = bytes_after(earlier, previous ? (size_t)(previous - earlier.data) + 1 : 0);
    return bytes_end_with(line, HEADING) || bytes_start_with(line, "  ");
}

static bool starts_at(struct bytes text, size_t offset)
{
    struct bytes rest = bytes_after(text, offset), earlier = before(text, offset);
    if (bytes_end_with(earlier, "| ") || bytes_end_with(earlier, "Exception Group "))
        return false; /* This is inside the traceback of an exception group. */
    /* A syntax error in the call itself has no heading. */
    if (bytes_start_with(rest, CALL_FRAME))
        return !ends_in_traceback(earlier);
    return bytes_start_with(rest, HEADING) || bytes_start_with(rest, GROUP_HEADING);
}

static bool may_start_with(char first)
{
    return first == 'T' || first == ' ';
}

size_t traceback_first(struct bytes text)
{
    size_t offset = 0;
    while (offset < text.size && !(may_start_with(text.data[offset]) && starts_at(text, offset)))
        offset++;
    return offset;
}

static bool is_linked_to_earlier(struct bytes text, size_t offset)
{
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (bytes_end_with(before(text, offset), links[i]))
            return true;
    return false;
}

size_t traceback_last(struct bytes text)
{
    size_t start = text.size;
    for (size_t offset = text.size; offset--;) {
        if (!may_start_with(text.data[offset]) || !starts_at(text, offset))
            continue;
        start = offset;
        if (!is_linked_to_earlier(text, offset))
            break;
    }
    return start;
}
