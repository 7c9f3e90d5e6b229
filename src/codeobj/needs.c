#include "codeobj/needs.h"

#include "base/file.h"
#include "codeobj/span.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_ENTRIES = 256 };

/* One section, and the strings that it refers to. */
struct section {
    struct arena *arena;
    struct span content;
    struct span names;
};

#define TAKE(span, offset, object) (span_peek(span, offset, &(object), sizeof(object)) == sizeof(object))

static const char *name_at(const struct section *section, uint64_t offset)
{
    char name[PATH_MAX];
    size_t size = span_peek(section->names, offset, name, sizeof name);

    return arena_copy(section->arena, name, strnlen(name, size));
}

static void read_dynamic(const struct section *section, struct needs *needs)
{
    Elf64_Dyn entry;

    for (size_t i = 0; TAKE(section->content, i * sizeof entry, entry) && entry.d_tag; i++) {
        /* The folders to look in follow the names, so part of the list would show libraries as missing. */
        if (i == MOST_ENTRIES) {
            needs->libraries = (struct strings){0};
            return;
        }
        if (entry.d_tag == DT_NEEDED)
            strings_add(section->arena, &needs->libraries, name_at(section, entry.d_un.d_val));
        else if (entry.d_tag == DT_RPATH)
            needs->rpath = name_at(section, entry.d_un.d_val);
        else if (entry.d_tag == DT_RUNPATH)
            needs->runpath = name_at(section, entry.d_un.d_val);
    }
}

static void read_needed_versions(const struct section *section, struct needs *needs)
{
    Elf64_Verneed library = {.vn_next = 1};
    Elf64_Vernaux version;
    size_t entries = 0;

    for (uint64_t at = 0; library.vn_next && ++entries < MOST_ENTRIES && TAKE(section->content, at, library);
         at += library.vn_next) {
        const char *file = name_at(section, library.vn_file);
        uint64_t next = at + library.vn_aux;

        for (int i = 0; i < library.vn_cnt && ++entries < MOST_ENTRIES && TAKE(section->content, next, version); i++) {
            if (!(version.vna_flags & VER_FLG_WEAK))
                strings_add(section->arena, &needs->versions,
                            arena_printf(section->arena, "%s=%s", file, name_at(section, version.vna_name)));
            next += version.vna_next;
        }
    }
}

static void read_offered_versions(const struct section *section, struct needs *needs)
{
    Elf64_Verdef version = {.vd_next = 1};
    Elf64_Verdaux name;

    for (uint64_t at = 0;
         version.vd_next && TAKE(section->content, at, version) && TAKE(section->content, at + version.vd_aux, name);
         at += version.vd_next) {
        strings_add(section->arena, &needs->offered_versions, name_at(section, name.vda_name));
        /* Part of the list would show versions as missing. */
        if (needs->offered_versions.count == MOST_ENTRIES) {
            needs->offered_versions = (struct strings){0};
            return;
        }
    }
}

static void read_section(struct arena *arena, struct span file, const Elf64_Ehdr *header, const Elf64_Shdr *own,
                         struct needs *needs)
{
    struct section section = {.arena = arena};
    Elf64_Shdr names;
    struct error ignored;

    if ((own->sh_type != SHT_DYNAMIC && own->sh_type != SHT_GNU_verneed && own->sh_type != SHT_GNU_verdef) ||
        !TAKE(file, header->e_shoff + own->sh_link * sizeof names, names) ||
        span_part(file, own->sh_offset, own->sh_size, &section.content, &ignored) < 0 ||
        span_part(file, names.sh_offset, names.sh_size, &section.names, &ignored) < 0)
        return;
    if (own->sh_type == SHT_DYNAMIC)
        read_dynamic(&section, needs);
    else if (own->sh_type == SHT_GNU_verneed)
        read_needed_versions(&section, needs);
    else
        read_offered_versions(&section, needs);
}

bool needs_read(struct arena *arena, const char *path, struct needs *needs)
{
    cleanup_fd int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr section;

    *needs = (struct needs){0};
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;

    struct span file = {fd, 0, (uint64_t)status.st_size};
    if (!span_starts(file, ELFMAG "\2") || !TAKE(file, 0, header))
        return false;
    for (size_t i = 0; i < header.e_phnum && TAKE(file, header.e_phoff + i * sizeof segment, segment); i++)
        needs->executable_stack |= segment.p_type == PT_GNU_STACK && segment.p_flags & PF_X;
    for (size_t i = 0;
         i < header.e_shnum && i < MOST_ENTRIES && TAKE(file, header.e_shoff + i * sizeof section, section); i++)
        read_section(arena, file, &header, &section, needs);
    return true;
}
