#include "runtimes/seat.h"

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "runtimes/keepers.h"

int seat_create(struct template *template, const struct limits *limits, enum pace pace,
                struct seat *ret, struct error *err)
{
    struct seat seat = {.streams = NEW(struct streams)};
    *seat.streams = (struct streams)STREAMS_INIT;
    int r = streams_open(seat.streams, err);
    if (r >= 0)
        r = sandbox_create(template, limits, &seat.sandbox, err);
    if (r >= 0)
        r = process_prepare(seat.sandbox, pace, &seat.process, err);
    if (r < 0) {
        seat_destroy(&seat);
        return r;
    }
    if (sandbox_has_cgroup(seat.sandbox))
        seat.baseline = sandbox_measure(seat.sandbox);
    *ret = seat;
    return 0;
}

void seat_count_as_overhead(struct seat *seat, int64_t bytes)
{
    sandbox_set_in_use(seat->sandbox, false);
    overhead_set(&seat->overhead, SEAT_UNMEASURED_BYTES + bytes);
}

void seat_close_streams(struct seat *seat)
{
    if (seat->streams)
        streams_close(seat->streams);
    free(TAKE(seat->streams));
}

void seat_destroy(struct seat *seat)
{
    if (seat->sandbox)
        sandbox_kill(seat->sandbox);
    process_free(seat->process);
    sandbox_destroy(seat->sandbox);
    seat_close_streams(seat);
    if (seat->is_standing_by)
        close_fd(&seat->start_socket);
    overhead_set(&seat->overhead, 0);
    *seat = (struct seat){0};
}

static void destroy_left_seat(void *seat)
{
    seat_destroy(seat);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_SANDBOX);
    free(seat);
}

void seat_leave(struct seat *seat)
{
    if (!seat->sandbox)
        return;
    sandbox_set_in_use(seat->sandbox, false);
    /* After a run that ended, nothing of the program is left, and even the kill can wait. */
    if (!seat->process || !process_has_ended(seat->process))
        sandbox_kill(seat->sandbox);
    if (!descriptors_try_take(DESCRIPTORS_OF_SANDBOX)) {
        seat_destroy(seat); /* There are no descriptors to spare for one that lingers. */
        return;
    }
    struct seat *left = NEW(struct seat);
    *left = *seat;
    *seat = (struct seat){0};
    if (!keepers_add(destroy_left_seat, left))
        destroy_left_seat(left);
}
