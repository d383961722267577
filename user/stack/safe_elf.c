#include "stack/safe_elf.h"

#include <elfutils/libdwelf.h>
#include <endian.h>
#include <glib.h>
#include <string.h>

#include "base/util.h"

/* A sparse or compressed file can claim any size at no cost to its author. */
#define MAX_SECTION_BYTES (1ULL << 30)
#define MAX_DWARF_BYTES (2ULL << 30)
#define MAX_NOTE_BYTES (64U << 10)
#define MAX_SECTIONS 4096
#define MAX_SEGMENTS 256

static void hide_section(Elf_Scn *section)
{
    GElf_Shdr header;

    if (!gelf_getshdr(section, &header))
        return;
    header.sh_type = SHT_NOBITS;
    gelf_update_shdr(section, &header); /* changes libelf's copy only */
}

Elf *safe_elf_open(int fd)
{
    Elf64_Ehdr start;
    GElf_Shdr header;

    if (pread(fd, &start, sizeof(start), 0) != sizeof(start) || memcmp(start.e_ident, ELFMAG, SELFMAG) != 0 ||
        start.e_ident[EI_CLASS] != ELFCLASS64)
        return NULL;
    /* A count of 0 beside a table means extended numbering, which allows four billion headers. */
    if ((start.e_shnum == 0 && start.e_shoff != 0) || start.e_shnum > MAX_SECTIONS ||
        start.e_phnum > MAX_SEGMENTS)
        return NULL;

    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) &&
            header.sh_size > (header.sh_type == SHT_NOTE ? MAX_NOTE_BYTES : MAX_SECTION_BYTES))
            hide_section(section);
    return elf;
}

const char *safe_elf_string(Elf *elf, size_t table, size_t offset)
{
    GElf_Shdr header;

    /* libelf would inflate a compressed table to any size. */
    if (!gelf_getshdr(elf_getscn(elf, table), &header) || (header.sh_flags & SHF_COMPRESSED))
        return NULL;
    return elf_strptr(elf, table, offset);
}

/* Empty for a section without contents. */
static const char *section_name(Elf *elf, Elf_Scn *section)
{
    GElf_Shdr header;
    size_t names;

    if (elf_getshdrstrndx(elf, &names) || !gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
        return "";
    const char *name = safe_elf_string(elf, names, header.sh_name);
    return name ? name : "";
}

Elf_Scn *safe_elf_section(Elf *elf, const char *name)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (strcmp(section_name(elf, section), name) == 0)
            return section;
    return NULL;
}

struct build_id build_id_from(const void *bytes, size_t size)
{
    struct build_id id = {0};

    if (size >= 2 && size <= sizeof(id.bytes)) {
        id.size = size;
        memcpy(id.bytes, bytes, size);
    }
    return id;
}

struct build_id safe_elf_build_id(Elf *elf)
{
    const void *bytes = NULL;
    GElf_Phdr segment;

    /* libdw reads the segments of a file that has no sections. */
    for (int i = 0; !elf_nextscn(elf, NULL) && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE && segment.p_filesz > MAX_NOTE_BYTES)
            return (struct build_id){0};

    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);

    return build_id_from(bytes, size > 0 ? (size_t)size : 0);
}

bool safe_elf_link(Elf *elf, const char *section, struct file_link *link)
{
    const Elf_Data *data = elf_getdata(safe_elf_section(elf, section), NULL);
    const unsigned char *end = data && data->d_buf ? memchr(data->d_buf, '\0', data->d_size) : NULL;

    if (!end)
        return false;
    *link = (struct file_link){data->d_buf, end + 1, data->d_size - strlen(data->d_buf) - 1};
    return true;
}

uint64_t safe_elf_code_start(Elf *elf)
{
    uint64_t start = UINT64_MAX;
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            start = MIN(start, header.sh_addr);
    return start;
}

bool safe_elf_has_dwarf(Elf *elf)
{
    return safe_elf_section(elf, ".debug_info") || safe_elf_section(elf, ".zdebug_info");
}

static bool spend(uint64_t *budget, uint64_t bytes)
{
    if (bytes > *budget)
        return false;
    *budget -= bytes;
    return true;
}

/* The older GNU form of compression starts with "ZLIB" and the size in big-endian order. */
static bool inflate_gnu(Elf_Scn *section, uint64_t *budget)
{
    const Elf_Data *data = elf_rawdata(section, NULL);
    uint64_t size;

    if (!data || !data->d_buf || data->d_size < 4 + sizeof(size))
        return false;
    memcpy(&size, (const char *)data->d_buf + 4, sizeof(size));
    return spend(budget, be64toh(size)) && elf_compress_gnu(section, 0, 0) >= 0;
}

static bool inflate_section(Elf_Scn *section, bool gnu, uint64_t *budget)
{
    GElf_Shdr header;
    GElf_Chdr compression;

    if (!gelf_getshdr(section, &header) || !spend(budget, header.sh_size))
        return false;
    if (!(header.sh_flags & SHF_COMPRESSED))
        return !gnu || inflate_gnu(section, budget);
    return !gnu && gelf_getchdr(section, &compression) && spend(budget, compression.ch_size) &&
           elf_compress(section, 0, 0) >= 0;
}

/* Returns whether libdw may have the section. */
static bool prepare_debug_section(Elf_Scn *section, const char *name, uint64_t *budget)
{
    static const char *const needed[] = {"info",   "abbrev",   "str",  "line",        "line_str",
                                         "ranges", "rnglists", "addr", "str_offsets", NULL};
    bool gnu = g_str_has_prefix(name, ".zdebug_");

    if (!gnu && !g_str_has_prefix(name, ".debug_"))
        return false;
    const char *kind = strchr(name, '_') + 1;
    if (!g_strv_contains(needed, kind) || !inflate_section(section, gnu, budget))
        return false;

    Elf_Data *data = elf_getdata(section, NULL);
    if (!data || !data->d_buf || data->d_size == 0)
        return false;
    /* libdw 0.188 does not check that the last string ends. */
    if (g_str_has_suffix(kind, "str"))
        ((char *)data->d_buf)[data->d_size - 1] = '\0';
    return true;
}

Dwarf *safe_elf_dwarf(Elf *elf)
{
    uint64_t budget = MAX_DWARF_BYTES;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *name = section_name(elf, section);
        if (strstr(name, "debug") && !prepare_debug_section(section, name, &budget))
            hide_section(section);
    }
    return dwarf_begin_elf(elf, DWARF_C_READ, NULL);
}
