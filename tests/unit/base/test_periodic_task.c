#include "base/clock.h"
#include "base/periodic_task.h"
#include "unit.h"

static _Atomic int rounds, woken_rounds;
static int rounds_unasked;

static int64_t count_round(bool was_woken)
{
    woken_rounds += was_woken;
    return ++rounds < rounds_unasked ? deadline_in_ms(1) : NEVER;
}

static void start(struct periodic_task *task, int unasked)
{
    struct error err;
    rounds = woken_rounds = 0;
    rounds_unasked = unasked;
    assert_int_equal(periodic_task_start(task, &err), 0);
}

static void await_rounds(int count)
{
    for (int64_t deadline = deadline_in_ms(60000); rounds < count && now_us() < deadline;)
        sleep_us(1000);
    assert_int_equal(rounds, count);
}

TEST(rounds_come_when_due_or_woken)
{
    static struct periodic_task task = PERIODIC_TASK("test", count_round, 1);
    start(&task, 3);
    await_rounds(3);
    assert_int_equal(woken_rounds, 0);
    periodic_task_wake(&task);
    await_rounds(4);
    assert_int_equal(woken_rounds, 1);
    periodic_task_stop(&task);

    start(&task, 1);
    await_rounds(1);
    periodic_task_stop(&task);
}

TEST(a_stop_cuts_the_delay_short)
{
    static struct periodic_task task = PERIODIC_TASK("test", count_round, 3600000);
    periodic_task_stop(&task);
    start(&task, 1);
    periodic_task_wake(&task);
    periodic_task_stop(&task);
    assert_int_equal(rounds, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounds_come_when_due_or_woken),
        cmocka_unit_test(a_stop_cuts_the_delay_short),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
