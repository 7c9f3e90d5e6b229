#include "catalog/table.h"

static size_t column_number(const struct strings *columns, const char *name)
{
    size_t number = 0;

    while (number < columns->count && !text_equal(columns->items[number], name))
        number++;
    return number;
}

static int check_header(const struct table *table, const struct strings *header, struct error *err)
{
    for (size_t i = 0; i < header->count; i++)
        if (!strings_contain(&table->columns, header->items[i]))
            return fail(err, "unknown column '%s'; the first line must name the columns", header->items[i]);
    for (size_t i = 0; i < table->key_columns; i++)
        if (!strings_contain(header, table->columns.items[i]))
            return fail(err, "the column '%s' is missing", table->columns.items[i]);
    return 0;
}

static struct strings in_table_order(struct arena *arena, const struct table *table, const struct strings *header,
                                     const struct strings *cells)
{
    struct strings row = {0};

    for (size_t i = 0; i < table->columns.count; i++) {
        size_t from = column_number(header, table->columns.items[i]);
        strings_add(arena, &row, from < cells->count ? cells->items[from] : "-");
    }
    return row;
}

static bool has_key_of(const struct table *table, size_t among, const struct strings *row)
{
    for (size_t i = 0; i < among; i++) {
        size_t same = 0;

        while (same < table->key_columns && text_equal(table->rows[i].items[same], row->items[same]))
            same++;
        if (same == table->key_columns)
            return true;
    }
    return false;
}

static int add_line(struct arena *arena, struct table *table, struct strings *header, const char *line,
                    struct error *err)
{
    struct strings cells = text_split(arena, line, '\t');

    if (header->count == 0) {
        *header = cells;
        if (table->columns.count == 0)
            table->columns = cells;
        return check_header(table, header, err);
    }
    if (cells.count > header->count)
        return fail(err, "%zu cells, but only %zu columns", cells.count, header->count);

    bool is_first_text = header->items == table->columns.items;
    bool in_order = is_first_text && cells.count == header->count;
    *ARENA_APPEND(arena, table->rows, table->count) = in_order ? cells : in_table_order(arena, table, header, &cells);
    return table->check_row && !is_first_text ? table->check_row(table, table->count - 1, err) : 0;
}

int table_add(struct arena *arena, struct table *table, const char *name, const char *text, struct error *err)
{
    struct table earlier = *table;
    struct strings lines = text_split(arena, text, '\n');
    struct strings header = {0};

    table->rows = NULL;
    table->count = 0;
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = text_trim(arena, lines.items[i]);

        if (*line && *line != '#' && add_line(arena, table, &header, line, err) < 0)
            return fail_context(err, "%s:%zu", name, i + 1);
    }

    size_t added = table->count;
    for (size_t i = 0; i < earlier.count; i++)
        if (!has_key_of(table, added, &earlier.rows[i]))
            *ARENA_APPEND(arena, table->rows, table->count) = earlier.rows[i];
    return 0;
}

static const char *raw_cell(const struct table *table, size_t row, const char *column)
{
    size_t number = column_number(&table->columns, column);

    return number < table->columns.count ? table->rows[row].items[number] : "";
}

const char *table_cell(const struct table *table, size_t row, const char *column)
{
    const char *cell = raw_cell(table, row, column);

    if (!*cell || text_equal(cell, "-"))
        return NULL;
    return cell + (*cell == '~');
}

bool table_cell_is_inferred(const struct table *table, size_t row, const char *column)
{
    return *raw_cell(table, row, column) == '~';
}

const char *table_lookup(const struct table *table, const char *key_column, const char *key, const char *column)
{
    for (size_t row = 0; key && row < table->count; row++)
        if (text_equal(table_cell(table, row, key_column), key))
            return table_cell(table, row, column);
    return NULL;
}
