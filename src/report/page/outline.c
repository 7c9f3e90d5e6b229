#include "report/page/outline.h"

#include "qualify/figures.h"
#include "report/page/outcomes.h"

enum { MOST_ROWS = 256 };

struct block *outline_add(struct outline *outline, enum block_kind kind, const char *title)
{
    struct block *block = ARENA_NEW(outline->arena, struct block);

    *block = (struct block){kind, title, .grid = {.arena = outline->arena, .columns = 2}};
    *ARENA_APPEND(outline->arena, outline->blocks, outline->count) = block;
    return block;
}

struct block *outline_table(struct outline *outline, const char *title, const char *const *headings)
{
    struct block *table = outline_add(outline, BLOCK_TABLE, title);

    for (size_t i = 0; headings[i]; i++) {
        table->numeric |= *headings[i] == '>' ? 1U << i : 0;
        grid_add(&table->grid, STYLE_BOLD, text_or(text_after(headings[i], ">"), headings[i]));
    }
    table->grid.columns = table->grid.count;
    return table;
}

struct picture *outline_picture(struct outline *outline, enum picture_kind kind, const char *title)
{
    struct block *block = outline_add(outline, BLOCK_PICTURE, title);

    block->picture = (struct picture){outline->arena, kind, .from_zero = true};
    return &block->picture;
}

void block_field(struct block *block, const char *label, const char *text)
{
    grid_add_field(&block->grid, STYLE_PLAIN, label, text);
}

void block_cell(struct block *block, const char *text)
{
    grid_add(&block->grid, text ? STYLE_PLAIN : STYLE_DIM, text);
}

void block_outcome(struct block *block, const json_t *entry)
{
    grid_add(&block->grid, outcome_style(entry), json_text_at(entry, "outcome"));
}

void block_figure(struct block *block, const json_t *object, const char *key, const char *unit)
{
    block_cell(block, figure_text(block->grid.arena, figure_at(object, key), unit));
}

struct strings split_commands(struct arena *arena, const char *text)
{
    struct strings pieces = text_split(arena, text, '`');
    struct strings whole = {0};
    bool paired = pieces.count % 2;

    for (size_t i = 1; i + 1 < pieces.count; i++)
        paired &= *pieces.items[i] != '\0';
    strings_add(arena, &whole, text);
    return paired ? pieces : whole;
}

static bool column_is_empty(const struct grid *grid, size_t column)
{
    for (size_t i = grid->columns + column; i < grid->count; i += grid->columns)
        if (!text_equal(grid->cells[i].text, "-"))
            return false;
    return true;
}

static void drop_column(struct block *table, size_t column)
{
    struct grid *grid = &table->grid;
    unsigned before = (1U << column) - 1;
    size_t kept = 0;

    for (size_t i = 0; i < grid->count; i++)
        if (i % grid->columns != column)
            grid->cells[kept++] = grid->cells[i];
    grid->count = kept;
    grid->columns--;
    table->numeric = (table->numeric & before) | (table->numeric >> 1 & ~before);
}

static void tidy_table(struct block *table)
{
    struct grid *grid = &table->grid;
    size_t rows = grid->count / grid->columns - 1;

    if (rows > MOST_ROWS) {
        grid->count = (MOST_ROWS + 1) * grid->columns;
        table->text = arena_printf(grid->arena, "%zu more rows are in the record's JSON. %s", rows - MOST_ROWS,
                                   text_or(table->text, ""));
    }
    for (size_t column = grid->columns - 1; column > 0; column--)
        if (column_is_empty(grid, column))
            drop_column(table, column);
}

static bool is_empty(const struct block *block)
{
    switch (block->kind) {
    case BLOCK_HEADLINES:
    case BLOCK_FIELDS:
        return block->grid.count == 0;
    case BLOCK_TABLE:
        return block->grid.columns == 1;
    case BLOCK_PICTURE:
        return picture_is_empty(&block->picture);
    case BLOCK_TEXT:
    case BLOCK_LOG:
        return !block->text || !*block->text;
    default:
        return false;
    }
}

void outline_tidy(struct outline *outline)
{
    size_t kept = 0;

    for (size_t i = 0; i < outline->count; i++) {
        struct block *block = outline->blocks[i];

        if (block->kind == BLOCK_TABLE)
            tidy_table(block);
        if (is_empty(block))
            continue;
        kept -= kept && block->kind == BLOCK_SECTION && outline->blocks[kept - 1]->kind == BLOCK_SECTION;
        outline->blocks[kept++] = block;
    }
    outline->count = kept - (kept && outline->blocks[kept - 1]->kind == BLOCK_SECTION);
}
