/* Lines over time, steps or message sizes, and bars. */
#include "report/page/draw.h"

#include "base/utf8.h"
#include "qualify/figures.h"

#include <math.h>
#include <string.h>

enum { LEFT = 40, LETTER = 8, RIGHT = 26, TOP = 28, BOTTOM = 176, HEIGHT = 200, MOST_DOTS = 16 };

/* From a round number, in `ticks` steps, of which the last may be a part. Labels are multiples of `scale`, which `unit`
 * names. */
struct axis {
    double least, step;
    double ticks;
    double scale;
    const char *unit;
};

struct plot {
    struct axis x, y;
    bool logarithmic;
    double left; /* where the labels end */
};

static struct axis round_axis(double least, double most, double scale, const char *unit)
{
    static const double steps[] = {1, 2, 2.5, 5, 10};
    double rough = (most - least) / scale / 4;
    size_t choice = 0;

    /* A line that is as good as flat gets room around it. */
    if (rough <= fmax(fabs(most) / scale * 1e-5, 1e-300))
        rough = fabs(most) > 1e-290 ? fabs(most) / scale / 4 : 1;

    double decade = pow(10, floor(log10(rough)));
    while (choice + 1 < COUNT_OF(steps) && steps[choice] * decade < rough)
        choice++;

    double step = steps[choice] * decade * scale;
    double first = floor(least / step) * step;
    return (struct axis){first, step, fmax(ceil((most - first) / step - 1e-9), 1), scale, unit};
}

static struct axis time_axis(double most)
{
    struct axis axis = most > 180 ? round_axis(0, most * 0.8, 60, "min") : round_axis(0, most * 0.8, 1, "s");

    if (most > 3 * 3600)
        axis = round_axis(0, most * 0.8, 3600, "h");
    axis.ticks = fmax(most / axis.step, 1);
    return axis;
}

/* A step has no parts. */
static struct axis step_axis(double least, double most)
{
    struct axis axis = round_axis(least, least + fmax((most - least) * 0.8, 4), 1, NULL);

    axis.step = fmax(floor(axis.step), 1);
    axis.least = floor(least / axis.step) * axis.step;
    axis.ticks = fmax((most - axis.least) / axis.step, 1);
    return axis;
}

/* In powers of two. */
static struct axis size_axis(double least, double most)
{
    double first = floor(log2(least) + 0.05); /* a size is a little less, so that it divides among the ranks */
    double span = fmax(ceil(log2(most)) - first, 1);
    double step = ceil(span / 5);

    return (struct axis){first, step, span / step, 1, NULL};
}

static struct axis value_axis(double least, double most, const char *unit)
{
    if (text_equal(unit, UNIT_BYTES))
        return most > GIB ? round_axis(least, most, GIB, "GiB") : round_axis(least, most, MIB, "MiB");
    return round_axis(least, most, 1, unit);
}

static const char *tick_label(struct arena *arena, const struct axis *axis, int tick)
{
    double value = (axis->least + tick * axis->step) / axis->scale;
    double step = axis->step / axis->scale;

    if (fabs(value) < step / 1000)
        return "0";
    if (step >= 1e5 && step < 1e9)
        return arena_printf(arena, "%gM", value / 1e6);
    return step >= 1e3 && step < 1e5 ? arena_printf(arena, "%gk", value / 1e3) : arena_printf(arena, "%g", value);
}

static struct plot fit_plot(struct arena *arena, const struct picture *picture)
{
    struct spread x = EMPTY_SPREAD;
    struct spread y = EMPTY_SPREAD;

    for (const struct chart_line *line = picture->lines; line < picture->lines + picture->line_count; line++) {
        for (size_t i = 0; i < line->count; i++) {
            spread_add(&x, line->points[i].x);
            spread_add(&y, line->points[i].low);
            spread_add(&y, line->points[i].high);
        }
    }
    if (picture->from_zero || y.least == y.most)
        spread_add(&y, 0);

    struct plot plot = {picture->over_sizes ? size_axis(x.least, x.most) : time_axis(x.most),
                        value_axis(y.least, y.most, picture->unit), picture->over_sizes, LEFT};
    if (picture->over_steps)
        plot.x = step_axis(x.least, x.most);
    for (int i = 0; i <= plot.y.ticks; i++)
        plot.left = fmax(plot.left, (double)(strlen(tick_label(arena, &plot.y, i)) + 1) * LETTER);
    return plot;
}

static double across(const struct plot *plot, double x)
{
    double share = ((plot->logarithmic ? log2(x) : x) - plot->x.least) / plot->x.step / plot->x.ticks;
    return plot->left + share * (PICTURE_WIDTH - plot->left - RIGHT);
}

static double down(const struct plot *plot, double y)
{
    return BOTTOM - (y - plot->y.least) / plot->y.step / plot->y.ticks * (BOTTOM - TOP);
}

static const char *label_across(struct arena *arena, const struct plot *plot, int tick)
{
    double x = plot->x.least + tick * plot->x.step;

    if (plot->logarithmic)
        return figure_text(arena, exp2(x), UNIT_BYTES);
    if (!plot->x.unit)
        return arena_printf(arena, "%.0f", x);
    return arena_printf(arena, "%s %s", tick_label(arena, &plot->x, tick), plot->x.unit);
}

static void draw_axes(struct canvas *canvas, const struct plot *plot)
{
    for (int i = 0; i <= plot->y.ticks; i++) {
        double y = down(plot, plot->y.least + i * plot->y.step);

        markup(canvas->out, "<path class=\"rule\" d=\"M%.1f %.1fH%.1f\"/>\n", plot->left, y, PICTURE_WIDTH - RIGHT);
        canvas_text(canvas, plot->left - 6, y + 4, "end", tick_label(canvas->arena, &plot->y, i));
    }
    canvas_text(canvas, plot->left - 6, 12, "end", plot->y.unit);
    for (int i = 0; i <= plot->x.ticks; i++) {
        double x = plot->x.least + i * plot->x.step;

        canvas_text(canvas, across(plot, plot->logarithmic ? exp2(x) : x), HEIGHT - 4, "middle",
                    label_across(canvas->arena, plot, i));
    }
}

/* Points that follow each other, all of them measured. */
static void draw_stretch(struct canvas *canvas, const struct plot *plot, const struct point *points, size_t count,
                         bool dotted)
{
    bool has_range = false;

    markup(canvas->out, "<polyline class=\"line\" points=\"");
    for (size_t i = 0; i < count; i++) {
        markup(canvas->out, "%.1f,%.1f ", across(plot, points[i].x), down(plot, points[i].y));
        has_range |= points[i].high > points[i].low;
    }
    markup(canvas->out, "\"/>\n");
    for (size_t i = 0; (dotted || count == 1) && i < count; i++)
        markup(canvas->out, "<circle class=\"dot\" cx=\"%.1f\" cy=\"%.1f\" r=\"2.4\"/>", across(plot, points[i].x),
               down(plot, points[i].y));
    if (!has_range)
        return;
    markup(canvas->out, "<polygon class=\"band\" points=\"");
    for (size_t i = 0; i < count; i++)
        markup(canvas->out, "%.1f,%.1f ", across(plot, points[i].x), down(plot, points[i].high));
    for (size_t i = count; i > 0; i--)
        markup(canvas->out, "%.1f,%.1f ", across(plot, points[i - 1].x), down(plot, points[i - 1].low));
    markup(canvas->out, "\"/>\n");
}

void draw_chart(struct canvas *canvas, const struct picture *picture)
{
    const struct plot plot = fit_plot(canvas->arena, picture);

    canvas_open(canvas, HEIGHT);
    draw_axes(canvas, &plot);
    for (size_t i = 0; i < picture->line_count; i++) {
        const struct chart_line *line = &picture->lines[i];
        const char *colour = arena_printf(canvas->arena, "c%zu", i % PICTURE_MOST_LINES);

        markup(canvas->out, "<g class=\"%s\"><title>%s</title>\n", colour, line->name);
        for (size_t first = 0, end = 0; first < line->count; first = ++end) {
            while (end < line->count && !isnan(line->points[end].y))
                end++;
            if (end > first)
                draw_stretch(canvas, &plot, line->points + first, end - first, line->count <= MOST_DOTS);
        }
        markup(canvas->out, "</g>\n");
        if (line->name && line->count)
            canvas_key(canvas, colour, line->name);
    }
}

void draw_bars(struct canvas *canvas, const struct picture *picture)
{
    enum { ROW = 38, BAR = 12, LONGEST_NAME = 40 };
    const double width = PICTURE_WIDTH - 2;
    double most = 1e-300;

    for (size_t i = 0; i < picture->item_count; i++)
        most = fmax(fmax(most, picture->items[i].value), fmax(picture->items[i].high, picture->items[i].goal));
    canvas_open(canvas, (double)picture->item_count * ROW);
    for (size_t i = 0; i < picture->item_count; i++) {
        const struct item *bar = &picture->items[i];
        const char *value = figure_text(canvas->arena, bar->value, picture->unit);
        double y = (double)i * ROW + 19;

        canvas_text(canvas, 1, y - 5, "name", utf8_shorten(canvas->arena, bar->name, LONGEST_NAME));
        canvas_text(canvas, width, y - 5, "name end", text_or(value, "not measured"));
        if (bar->goal > 0) {
            canvas_box(canvas, "goal", "", 1, y, bar->goal / most * width, BAR,
                       figure_text(canvas->arena, bar->goal, picture->unit));
            canvas_key(canvas, NULL, "An outline is the catalogue's peak.");
        }
        if (bar->value > 0)
            canvas_box(canvas, "bar", style_class(bar->style), 1, y, fmax(bar->value / most * width, 1), BAR, value);
        if (bar->high > bar->low && bar->low >= 0) {
            markup(canvas->out, "<path class=\"range\" d=\"M%.1f %.1fv8m0 -4H%.1fm0 -4v8\"/>\n",
                   1 + bar->low / most * width, y + 2, 1 + bar->high / most * width);
            canvas_key(canvas, NULL, "A line spans the lowest and the highest.");
        }
    }
}
