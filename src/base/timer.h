/* libevent's timers, in the milliseconds that all else counts in. */
#pragma once

#include <stdint.h>

struct event;

/* One that is already pending is put off or brought forward. */
void timer_arm(struct event *timer, int64_t milliseconds);
