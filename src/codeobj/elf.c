/* Only section headers and names are read, a piece at a time: libelf would load whatever size a header claims. */
#include "codeobj/formats.h"

#include <elf.h>

enum { MACHINE_AMDGPU = 224, CODE_OBJECT_V3 = 1, MOST_SECTIONS = 1 << 22, HEADERS_AT_ONCE = 64, LONGEST_NAME = 160 };

/* From version 4, two bits: unsupported, any, off, on. */
static const char *feature(struct arena *arena, const char *name, unsigned bits)
{
    return bits < 2 ? "" : arena_printf(arena, ":%s%c", name, bits == 3 ? '+' : '-');
}

static int read_code_object(const struct code_reader *reader, const Elf64_Ehdr *header)
{
    cleanup_arena struct arena arena = {0};
    unsigned flags = header->e_flags;
    const char *processor =
        text_or(reader->elf_names[flags & 0xff], arena_printf(&arena, "unknown-0x%02x", flags & 0xff));
    /* Before version 4 there is one bit each, whose "off" does not tell "unsupported" apart; only "on" is reported. */
    bool old = header->e_ident[EI_ABIVERSION] <= CODE_OBJECT_V3;
    unsigned xnack = old ? 3 * (flags >> 8 & 1) : flags >> 8 & 3;
    unsigned sramecc = old ? 3 * (flags >> 9 & 1) : flags >> 10 & 3;
    struct strings targets = {0};

    strings_add(&arena, &targets,
                arena_printf(&arena, "%s%s%s", processor, feature(&arena, "sramecc", sramecc),
                             feature(&arena, "xnack", xnack)));
    reader->code->form = CODE_OBJECT;
    return code_add_bundles(reader, &targets, 1);
}

struct host_file {
    const struct code_reader *reader;
    struct span file;
    struct span names;
    struct arena *scratch;
    struct strings relocatable; /* with -fgpu-rdc, the entry ids are in the sections' names */
};

static int read_section(struct host_file *host, const Elf64_Shdr *section)
{
    static const struct {
        const char *name;
        int (*read)(const struct code_reader *reader, struct span section);
    } holders[] = {{".hip_fatbin", read_bundles},
                   {".llvm.offloading", read_offload_images},
                   {".rocm_kpack_ref", read_pack_reference}};
    char name[LONGEST_NAME + 1] = {0};
    struct span content;

    /* A split library keeps the header of its .hip_fatbin, with nothing behind it. Code and symbols are neither. */
    if (section->sh_type == SHT_NOBITS || section->sh_type == SHT_RELA || section->sh_flags & SHF_EXECINSTR)
        return 0;
    span_peek(host->names, section->sh_name, name, LONGEST_NAME);
    host->reader->code->cuda |= text_equal(name, ".nv_fatbin");

    const char *id = text_after(name, BUNDLE_MAGIC);
    const char *target = id && host->relocatable.count <= CODE_MAX_TARGETS ? target_of_entry(host->scratch, id) : NULL;
    if (target)
        strings_add(host->scratch, &host->relocatable, target);
    for (size_t i = 0; i < COUNT_OF(holders); i++)
        if (text_equal(name, holders[i].name) &&
            (span_part(host->file, section->sh_offset, section->sh_size, &content, host->reader->err) < 0 ||
             holders[i].read(host->reader, content) < 0))
            return fail_context(host->reader->err, "in %s", name);
    return 0;
}

static int read_sections(const struct code_reader *reader, struct span file, const Elf64_Ehdr *header)
{
    cleanup_arena struct arena scratch = {0};
    struct host_file host = {reader, file, .scratch = &scratch};
    Elf64_Shdr sections[HEADERS_AT_ONCE];
    struct error *err = reader->err;
    struct span table;

    /* Counts that do not fit the file's header are in the first section's. */
    if (span_read(file, header->e_shoff, sections, sizeof *sections, err) < 0)
        return -1;

    uint64_t count = header->e_shnum ? header->e_shnum : sections[0].sh_size;
    uint64_t names = header->e_shstrndx == SHN_XINDEX ? sections[0].sh_link : header->e_shstrndx;
    if (count > MOST_SECTIONS || header->e_shentsize != sizeof *sections)
        return fail(err, "its section table is damaged");
    if (span_part(file, header->e_shoff, count * sizeof *sections, &table, err) < 0 ||
        span_read(table, names * sizeof *sections, sections, sizeof *sections, err) < 0 ||
        span_part(file, sections[0].sh_offset, sections[0].sh_size, &host.names, err) < 0)
        return -1;

    for (size_t at = 0, size; (size = span_peek(table, at, sections, sizeof sections)); at += size)
        for (size_t i = 0; i < size / sizeof *sections; i++)
            if (read_section(&host, &sections[i]) < 0)
                return -1;
    return code_add_bundles(reader, &host.relocatable, 1);
}

int read_elf(const struct code_reader *reader, struct span file)
{
    Elf64_Ehdr header;

    /* ROCm has no 32-bit or big-endian hosts. */
    if (span_read(file, 0, header.e_ident, EI_NIDENT, reader->err) < 0)
        return -1;
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
        return 0;
    if (span_read(file, 0, &header, sizeof header, reader->err) < 0)
        return -1;
    if (header.e_machine == MACHINE_AMDGPU)
        return read_code_object(reader, &header);
    return header.e_shoff ? read_sections(reader, file, &header) : 0;
}
