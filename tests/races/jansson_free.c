/* Linked in under ThreadSanitizer. It gives jansson's frees a name, so that suppressions.txt can
 * excuse them alone, and the library's other calls to libc are still checked. */
#include <jansson.h>
#include <stdlib.h>

static void free_for_jansson(void *block)
{
    free(block);
}

__attribute__((constructor)) static void name_frees(void)
{
    json_set_alloc_funcs(malloc, free_for_jansson);
}
