/* What a page's pictures show, and their drawing as inline SVG. NAN is a value that was not measured. */
#pragma once

#include "report/printer.h"

enum picture_kind { PICTURE_CHART, PICTURE_BARS, PICTURE_MATRIX, PICTURE_DEVICES, PICTURE_TILES };

/* So many lines have colours of their own, and so many devices fit in a row. */
enum { PICTURE_MOST_LINES = 8, PICTURE_MOST_IN_A_ROW = 16 };

struct point {
    double x, y;
    double low, high; /* of all that `y` stands for; the same as it, if that is one value */
};

struct chart_line {
    const char *name;
    struct point *points;
    size_t count;
};

/* A bar, a row and column of a matrix, a device or a tile. */
struct item {
    const char *name;
    const char *group; /* devices of one group are drawn in one frame */
    const char *about;
    enum style style;
    double value, low, high, goal;
};

/* Between two items. */
struct relation {
    size_t from, to;
    const char *type; /* "xGMI" or "PCIe"; NULL where `value` says it */
    double value;
    enum style style;
};

struct picture {
    struct arena *arena;
    enum picture_kind kind;
    const char *unit; /* of the values; of devices, what one is called */
    bool over_sizes;  /* a chart's x is bytes, not seconds */
    bool over_steps;  /* or a training's steps */
    bool from_zero;
    struct chart_line *lines;
    size_t line_count;
    struct item *items;
    size_t item_count;
    struct relation *relations;
    size_t relation_count;
};

/* The address holds until the next one is added. */
struct chart_line *picture_line(struct picture *picture, const char *name);
struct item *picture_item(struct picture *picture, const char *name, enum style style);
void picture_point(struct picture *picture, struct chart_line *line, struct point point);
/* Ignores one between items that are not there. */
void picture_relate(struct picture *picture, struct relation relation);

bool picture_is_empty(const struct picture *picture);
void picture_draw(FILE *out, const char *title, const struct picture *picture);
