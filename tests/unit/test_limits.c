/* The limits in docs/limits.md that only a long run on a failing platform would reach. */
#include "unit.h"

#include "diagnose/facts.h"

#include <sys/resource.h>

static bool add(struct facts *facts, const char *cause, int number, bool passing)
{
    const struct incident incident = {cause, arena_printf(memory, "node %d", number), .passing = passing};

    return facts_add_incident(memory, facts, &incident);
}

/* Tries "facts.h:MOST_PASSING_INCIDENTS". */
TEST(a_flood_of_passing_troubles_hides_no_other)
{
    struct facts facts = {0};

    assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){20, 20}), 0);
    for (int i = 0; i <= MOST_PASSING_INCIDENTS; i++)
        assert_int_equal(add(&facts, "log-incomplete", i, true), i < MOST_PASSING_INCIDENTS);
    assert_true(add(&facts, "orphan", 0, true));
    assert_true(add(&facts, "log-incomplete", MOST_PASSING_INCIDENTS, false));
    assert_int_equal(facts.incident_count, MOST_PASSING_INCIDENTS + 2);
}

RUN_TESTS(CASE(a_flood_of_passing_troubles_hides_no_other))
