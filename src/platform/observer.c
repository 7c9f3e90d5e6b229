#include "platform/observer.h"

void observer_note(const struct observer *observer, const char *format, ...)
{
    cleanup_arena struct arena arena = {0};
    va_list arguments;

    va_start(arguments, format);
    const char *text = arena_vprintf(&arena, format, arguments);
    va_end(arguments);
    observer->note(observer->context, text_trim(&arena, text));
}

void observer_tell(const struct observer *observer, struct incident incident)
{
    if (incident.cause)
        observer->incident(observer->context, &incident);
}
