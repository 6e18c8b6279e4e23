#include "base/thread.h"

#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/cleanup.h"

struct start {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

static void *name_and_run(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    (void)prctl(PR_SET_NAME, start.name);
    return start.run(start.argument);
}

int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *ret,
                 struct error *err)
{
    struct start *start = NEW(struct start);
    *start = (struct start){name, run, argument};
    pthread_t thread;
    int errnum = pthread_create(&thread, NULL, name_and_run, start);
    if (errnum) {
        free(start);
        return fail(err, errnum, "cannot start the %s thread: %m", name);
    }
    if (ret)
        *ret = thread;
    else
        (void)pthread_detach(thread);
    return 0;
}
