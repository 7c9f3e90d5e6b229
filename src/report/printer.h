/* Text for people and JSON for programs. Whatever is printed as text has its control characters escaped. */
#pragma once

#include "base/text.h"
#include "base/units.h"

#include <jansson.h>
#include <stdio.h>

/* Of every JSON object that rocready prints. Keys are added without changing it. */
#define JSON_SCHEMA_VERSION 1

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_GREEN, STYLE_YELLOW };

struct printer {
    FILE *stream;
    bool colour;
    size_t width; /* of the terminal; 0 if the stream is not one */
};

struct printer printer_on(FILE *stream, const struct strings *env);

void print_text(const struct printer *printer, enum style style, const char *format, ...) PRINTF_LIKE(3, 4);
/* Ends a line of which `indent` columns are already printed. On a terminal, it breaks between words,
 * except in a line that starts with a space, as a command to be copied does. */
void print_wrapped(const struct printer *printer, size_t indent, const char *text);

/* A label, then the text, wrapped under its own start. A NULL text prints nothing. */
void print_labelled(const struct printer *printer, enum style style, const char *label, const char *text);
/* One object, with "schema" as its first key. */
void print_json(const struct printer *printer, json_t *object);

struct cell {
    const char *text; /* NULL shows as "-" */
    enum style style;
};

struct grid {
    struct arena *arena;
    size_t columns;
    struct cell *cells;
    size_t count;
    struct number elastic; /* the column, if any, that is cut short to make the grid fit */
};

/* A grid that is wider than its terminal, or than this elsewhere, gets narrower gaps. */
#define GRID_WIDTH 80

/* Cells fill the grid row by row. */
void grid_add(struct grid *grid, enum style style, const char *text);
/* A row of a grid of labels and values. A NULL text adds nothing. */
void grid_add_field(struct grid *grid, enum style style, const char *label, const char *text);
void print_grid(const struct printer *printer, const struct grid *grid);
