/* Binary files: bundles, ELF files and what they need, static archives, kpack files, wheels and tar archives. An input
 * that has parts is a folder of them. */
#include "support/world.h"

#include "base/file.h"
#include "base/tar.h"
#include "codeobj/formats.h"
#include "codeobj/needs.h"

#include <fcntl.h>
#include <string.h>
#include <zstd.h>

/* AddressSanitizer takes milliseconds to reserve the 128 MiB that a frame may ask for. */
WRAP(ZSTD_DCtx *, ZSTD_createDCtx, void)
{
    ZSTD_DCtx *context = __real_ZSTD_createDCtx();

    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, 17);
    return context;
}

static void read_code(struct arena *arena, size_t size)
{
    static const char *const elf_names[256] = {[0x4c] = "gfx942"};
    cleanup_fd int fd = open("input.whl", O_RDONLY | O_CLOEXEC);
    struct code code = {0};
    struct error err;

    read_any(&(struct code_reader){arena, elf_names, &code, &err}, (struct span){fd, 0, size});
    REQUIRE(code.targets.count <= CODE_MAX_TARGETS);
    for (size_t i = 0; i < code.targets.count; i++)
        REQUIRE(text_is_label(code.targets.items[i]));
}

static void read_tar(struct arena *arena)
{
    struct tar tar;
    struct error err;

    if (tar_read(arena, "input.whl", &tar, &err) < 0)
        return;
    for (size_t i = 0; i < tar.count; i++)
        REQUIRE(*tar.members[i].path != '/' && !strstr(arena_printf(arena, "/%s/", tar.members[i].path), "/../"));
}

void fuzz(struct input *input)
{
    if (input->count) {
        write_parts();
        command("inspect . --for gfx942");
        return;
    }
    write_file("input.whl", input->whole.bytes, input->whole.size);
    read_code(input->arena, input->whole.size);
    needs_read(input->arena, "input.whl", &(struct needs){0});
    if (text_starts(input->whole.bytes, "PK"))
        command("inspect input.whl --for gfx942");
    else if (text_starts(input->whole.bytes, "\x1f\x8b") || memmem(input->whole.bytes, input->whole.size, "ustar", 5))
        read_tar(input->arena);
}
