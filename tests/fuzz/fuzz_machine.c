/* A snapshot, whose members are the parts, under every command that looks at a machine. "PATH -> TARGET" is a link. */
#include "support/world.h"

#include "base/tar.h"
#include "machine/view.h"
#include "report/prometheus.h"

#include <string.h>

/* fuzz_code has the archive itself, whose checksums would stop most changes here. */
WRAP(int, tar_read, struct arena *arena, UNUSED const char *path, struct tar *tar, UNUSED struct error *err)
{
    const struct input *input = current_input();

    *tar = (struct tar){0};
    for (size_t i = 0; i < input->count; i++) {
        const struct part *part = &input->parts[i];
        const char *arrow = strstr(part->name, " -> ");
        const char *target = text_after(arrow, " -> ");

        *ARENA_APPEND(arena, tar->members, tar->count) =
            target ? (struct tar_member){arena_copy(arena, part->name, (size_t)(arrow - part->name)), TAR_LINK, target,
                                         .size = strlen(target)}
                   : (struct tar_member){part->name, TAR_FILE, part->bytes, .size = part->size};
    }
    return 0;
}

static void export_metrics(struct arena *arena)
{
    cleanup_source struct source source = SOURCE_CLOSED;
    struct view view = {0};
    struct error err;

    if (source_open(arena, "machine", lasting_catalog(), &(struct strings){0}, &source, &err) == 0 &&
        view_take(arena, &source, VIEW_SENSORS | VIEW_ECC | VIEW_COMPUTE | VIEW_NAMES, &view, &err) == 0)
        prometheus_text(arena, &view, NULL);
}

void fuzz(struct input *input)
{
    static const char *const commands[] = {
        "doctor --root machine",
        "gpus --root machine",
        "gpus --root machine --json",
        "topo --root machine",
        "run --dry-run --json --on docker --root machine -- true",
        "run --dry-run --json --nodes 2 --node-rank 1 --master 127.0.0.1 --root machine -- true",
    };

    write_text("machine", "");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (has_turn(i, COUNT_OF(commands) + 1))
            command(commands[i]);
    if (has_turn(COUNT_OF(commands), COUNT_OF(commands) + 1))
        export_metrics(input->arena);
}
