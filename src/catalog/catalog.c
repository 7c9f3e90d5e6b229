#include "catalog/catalog.h"

#include "base/embedded.h"
#include "base/file.h"
#include "base/path.h"
#include "base/utf8.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_OVERRIDE = 4 * MIB };

int catalog_load_table(struct arena *arena, const struct catalog *catalog, const char *name, struct table *table,
                       struct error *err)
{
    cleanup_buffer struct buffer content = {.limit = LARGEST_OVERRIDE};
    const struct embedded_file *built_in = embedded_find(path_join(arena, "data", name));
    const char *path = catalog->overrides ? path_join(arena, catalog->overrides, name) : NULL;

    if (table_add(arena, table, built_in->path, built_in->text, err) < 0)
        return -1;
    if (!path || !file_exists(path))
        return 0;
    if (file_read(path, &content, err) < 0)
        return -1;

    size_t size = content.size;
    return table_add(arena, table, path, utf8_from_file(arena, content.data, &size), err);
}

int catalog_load(struct arena *arena, const char *overrides, struct catalog *catalog, struct error *err)
{
    const struct {
        const char *name;
        struct table *table;
        size_t key_columns;
    } tables[] = {
        {"targets.tsv", &catalog->targets, 1},   {"libraries.tsv", &catalog->libraries, 1},
        {"gpus.tsv", &catalog->gpus, 2},         {"releases.tsv", &catalog->releases, 1},
        {"causes.tsv", &catalog->causes, 1},     {"fixes.tsv", &catalog->fixes, 2},
        {"health.tsv", &catalog->thresholds, 1}, {"poses.tsv", &catalog->poses, 2},
        {"settings.tsv", &catalog->settings, 1}, {"drivers.tsv", &catalog->drivers, 2},
    };

    *catalog = (struct catalog){.overrides = overrides};
    if (overrides && !file_is_folder(overrides))
        return fail(err, "ROCREADY_DATA names %s, which is not a folder", overrides);
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        tables[i].table->key_columns = tables[i].key_columns;
        if (catalog_load_table(arena, catalog, tables[i].name, tables[i].table, err) < 0)
            return -1;
    }
    return 0;
}

int catalog_load_builds(struct arena *arena, const struct catalog *catalog, struct builds *builds, struct error *err)
{
    *builds = (struct builds){.wheels.key_columns = 4, .images.key_columns = 2};

    if (catalog_load_table(arena, catalog, "wheels.tsv", &builds->wheels, err) < 0)
        return -1;
    return catalog_load_table(arena, catalog, "images.tsv", &builds->images, err);
}

const char *catalog_about(struct arena *arena, const char *key)
{
    return text_field(arena, embedded_find("data/catalog.tsv")->text, key, '\t');
}

struct gpu_model catalog_gpu(const struct catalog *catalog, const char *pci_id, const char *revision)
{
    const struct table *gpus = &catalog->gpus;
    struct gpu_model model = {0};

    for (size_t row = 0; pci_id && row < gpus->count; row++) {
        if (!text_equal(table_cell(gpus, row, "pci_id"), pci_id))
            continue;

        const char *revisions = text_or(table_cell(gpus, row, "revision"), "*");
        const char *product = table_cell(gpus, row, "product");
        const char *kind = table_cell(gpus, row, "kind");
        struct gpu_model listed = {NULL, table_cell(gpus, row, "gfx"), text_equal(kind, "apu"),
                                   text_equal(kind, "instinct"), row};

        if (revision && strlen(revision) == 2 && strstr(revisions, revision)) {
            listed.product = product;
            return listed;
        }
        if (!model.gfx)
            model = listed;
        if (!model.product && text_equal(revisions, "*")) {
            model.product = product;
            model.row = row;
        }
    }
    return model;
}

double catalog_gpu_figure(const struct catalog *catalog, const char *pci_id, const char *revision, const char *column)
{
    struct gpu_model model = catalog_gpu(catalog, pci_id, revision);
    const char *cell = model.product ? table_cell(&catalog->gpus, model.row, column) : NULL;
    char *end = NULL;
    double figure = strtod(text_or(cell, ""), &end);

    return figure > 0 && isfinite(figure) && !*end ? figure : (double)NAN;
}

const char *catalog_gpu_series(struct arena *arena, const struct catalog *catalog, const char *pci_id)
{
    char *common = NULL;

    for (size_t row = 0; pci_id && row < catalog->gpus.count; row++) {
        const char *product = table_cell(&catalog->gpus, row, "product");
        size_t same = 0;

        if (!product || !text_equal(table_cell(&catalog->gpus, row, "pci_id"), pci_id))
            continue;
        if (!common)
            common = arena_strdup(arena, product);
        while (common[same] && common[same] == product[same])
            same++;
        /* Not the "Radeon RX 6" that a 6800 and a 6900 share. */
        while (same && (isdigit((unsigned char)common[same]) || common[same - 1] == ' '))
            same--;
        common[same] = '\0';
    }
    return common && strpbrk(common, "0123456789") ? common : NULL;
}

const char *catalog_gfx_of_product(const struct catalog *catalog, const char *words)
{
    size_t length = strlen(words);

    for (size_t row = 0; row < catalog->gpus.count; row++) {
        const char *product = text_or(table_cell(&catalog->gpus, row, "product"), "");
        const char *found = strcasestr(product, words);

        if (found && found > product && found[-1] == ' ' && !isalnum((unsigned char)found[length]))
            return table_cell(&catalog->gpus, row, "gfx");
    }
    return NULL;
}

bool catalog_gfx_is_integrated(const struct catalog *catalog, const char *gfx)
{
    return text_equal(table_lookup(&catalog->gpus, "gfx", gfx, "kind"), "apu");
}

static char *without_last_number(struct arena *arena, const char *version)
{
    const char *dot = strrchr(version, '.');
    return arena_copy(arena, version, dot ? (size_t)(dot - version) : strlen(version));
}

const char *catalog_rocm_of_hip(struct arena *arena, const struct catalog *catalog, const char *hip)
{
    const char *build = arena_copy(arena, hip, strspn(hip, "0123456789."));
    const char *series = arena_printf(arena, "%s.", without_last_number(arena, build));
    const char *exact = NULL;
    const char *same_series = NULL;
    size_t matches = 0;

    for (size_t row = 0; row < catalog->releases.count; row++) {
        const char *listed = table_cell(&catalog->releases, row, "hip");

        if (text_starts(listed, series))
            same_series = table_cell(&catalog->releases, row, "rocm");
        if (text_equal(listed, build)) {
            exact = table_cell(&catalog->releases, row, "rocm");
            matches++;
        }
    }
    if (matches == 1)
        return exact;
    return same_series ? without_last_number(arena, same_series) : NULL;
}

bool in_series(const char *version, const char *series)
{
    const char *rest = text_after(version, series);
    return rest && (!*rest || *rest == '.' || *rest == '-');
}

const char *catalog_threshold(const struct catalog *catalog, const char *name)
{
    return table_lookup(&catalog->thresholds, "name", name, "value");
}

const char *catalog_cause(const struct catalog *catalog, const char *cause, const char *column)
{
    return table_lookup(&catalog->causes, "cause", cause, column);
}

const char *catalog_fix(const struct catalog *catalog, const char *cause, unsigned places)
{
    const char *fix = catalog_cause(catalog, cause, "fix");
    unsigned best = 0;

    for (size_t row = 0; places && row < catalog->fixes.count; row++) {
        if (!text_equal(table_cell(&catalog->fixes, row, "cause"), cause))
            continue;

        unsigned needed = places_from_names(table_cell(&catalog->fixes, row, "place"));
        if (needed > best && (needed & places) == needed) {
            best = needed;
            fix = table_cell(&catalog->fixes, row, "fix");
        }
    }
    return fix;
}
