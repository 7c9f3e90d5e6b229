#include "report/printer.h"

#include "base/env.h"
#include "base/json.h"
#include "base/utf8.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

enum { NARROWEST_CUT = 8, NARROWEST_WRAP = 30 };

struct printer printer_on(FILE *stream, const struct strings *env)
{
    struct winsize size = {0};
    bool terminal = ioctl(fileno(stream), TIOCGWINSZ, &size) == 0;

    return (struct printer){
        .stream = stream,
        .colour = terminal && !env_get_filled(env, "NO_COLOR") && !text_equal(env_get(env, "TERM"), "dumb"),
        .width = size.ws_col,
    };
}

void print_text(const struct printer *printer, enum style style, const char *format, ...)
{
    static const char *const codes[] = {
        [STYLE_BOLD] = "1", [STYLE_DIM] = "2", [STYLE_RED] = "1;31", [STYLE_GREEN] = "1;32", [STYLE_YELLOW] = "1;33",
    };
    cleanup_arena struct arena arena = {0};
    va_list arguments;

    va_start(arguments, format);
    const char *text = utf8_printable(&arena, arena_vprintf(&arena, format, arguments));
    va_end(arguments);

    if (printer->colour && style != STYLE_PLAIN)
        fprintf(printer->stream, "\033[%sm%s\033[0m", codes[style], text);
    else
        fputs(text, printer->stream);
}

static void print_wrapped_line(const struct printer *printer, size_t indent, const char *line)
{
    cleanup_arena struct arena arena = {0};
    struct strings words = text_split(&arena, line, ' ');
    bool wraps = printer->width >= indent + NARROWEST_WRAP && *line != ' ';
    size_t column = indent;

    for (size_t i = 0; i < words.count; i++) {
        size_t length = utf8_length(words.items[i]);

        if (i && wraps && column + 1 + length > printer->width) {
            print_text(printer, STYLE_PLAIN, "\n%*s%s", (int)indent, "", words.items[i]);
            column = indent + length;
        } else {
            print_text(printer, STYLE_PLAIN, "%s%s", i ? " " : "", words.items[i]);
            column += length + (i > 0);
        }
    }
    print_text(printer, STYLE_PLAIN, "\n");
}

void print_wrapped(const struct printer *printer, size_t indent, const char *text)
{
    cleanup_arena struct arena arena = {0};
    struct strings lines = text_split(&arena, text, '\n');

    for (size_t i = 0; i < lines.count; i++) {
        print_text(printer, STYLE_PLAIN, "%*s", i ? (int)indent : 0, "");
        print_wrapped_line(printer, indent, lines.items[i]);
    }
}

void print_labelled(const struct printer *printer, enum style style, const char *label, const char *text)
{
    if (text) {
        print_text(printer, style, "%s", label);
        print_wrapped(printer, utf8_length(label), text);
    }
}

void print_json(const struct printer *printer, json_t *object)
{
    cleanup_arena struct arena arena = {0};
    json_auto_t *whole = json_pack("{si}", "schema", JSON_SCHEMA_VERSION);

    json_object_update(whole, object);
    fprintf(printer->stream, "%s\n", json_to_text(&arena, whole, JSON_INDENT(2)));
}

void grid_add(struct grid *grid, enum style style, const char *text)
{
    const char *shown = text_replace(grid->arena, utf8_printable(grid->arena, text_or(text, "-")), "\n", "\\n");
    *ARENA_APPEND(grid->arena, grid->cells, grid->count) = (struct cell){shown, style};
}

void grid_add_field(struct grid *grid, enum style style, const char *label, const char *text)
{
    if (text) {
        grid_add(grid, style, label);
        grid_add(grid, STYLE_PLAIN, text);
    }
}

/* Returns the gap between columns. */
static size_t fit(const struct printer *printer, const struct grid *grid, size_t *widths)
{
    size_t room = printer->width ? printer->width : GRID_WIDTH;
    size_t gaps = grid->columns - 1;
    size_t total = 0;

    for (size_t i = 0; i < grid->columns; i++)
        total += widths[i];
    if (total + gaps > room && grid->elastic.known && widths[grid->elastic.value] > NARROWEST_CUT) {
        size_t cut = MIN(total + gaps - room, widths[grid->elastic.value] - NARROWEST_CUT);
        widths[grid->elastic.value] -= cut;
        total -= cut;
    }
    return total + 2 * gaps > room && total + gaps <= room ? 1 : 2;
}

void print_grid(const struct printer *printer, const struct grid *grid)
{
    size_t *widths = arena_alloc(grid->arena, grid->columns, sizeof *widths);

    for (size_t i = 0; i < grid->count; i++)
        widths[i % grid->columns] = MAX(widths[i % grid->columns], utf8_length(grid->cells[i].text));

    size_t gap = fit(printer, grid, widths);
    for (size_t i = 0; i < grid->count; i++) {
        size_t column = i % grid->columns;
        const char *text = utf8_shorten(grid->arena, grid->cells[i].text, widths[column]);

        print_text(printer, grid->cells[i].style, "%s", text);
        if (column + 1 == grid->columns)
            print_text(printer, STYLE_PLAIN, "\n");
        else
            print_text(printer, STYLE_PLAIN, "%*s", (int)(widths[column] - utf8_length(text) + gap), "");
    }
}
