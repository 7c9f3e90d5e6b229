#include "report/live.h"

#include "base/file.h"

#include <errno.h>

static void show_output(void *context, const char *bytes, size_t size)
{
    struct live_view *view = context;

    /* If nobody can read it any more, the run is still to be followed to its end. */
    if (fd_write_all(fileno(view->output->stream), bytes, size) < size)
        view->lost_because = errno;
    view->mid_line = bytes[size - 1] != '\n';
}

static void show_note(void *context, const char *text)
{
    struct live_view *view = context;

    print_text(view->notes, STYLE_DIM, "%srocready: %s", view->mid_line ? "\n" : "", text);
    print_text(view->notes, STYLE_PLAIN, "\n");
}

struct run_sink live_view_sink(struct live_view *view)
{
    return (struct run_sink){show_output, show_note, view};
}

void live_view_end_line(struct live_view *view)
{
    if (view->mid_line)
        show_output(view, "\n", 1);
}
