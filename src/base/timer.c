#include "base/timer.h"

#include <event2/event.h>

void timer_arm(struct event *timer, int64_t milliseconds)
{
    event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}
