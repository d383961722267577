#include "stack/fde_excerpt.h"

#include <glib.h>
#include <string.h>

#define MAX_ENTRY_BYTES (1 << 20)
#define SECTION_NAMES "\0.eh_frame"

struct excerpt {
    Elf64_Ehdr header;
    Elf64_Shdr none, names, frames;
    char name_text[16];
    uint8_t entries[]; /* the CIE, the FDE and a terminator */
};

/* An entry begins with its length, and an FDE goes on with the distance back to its CIE. */
struct entry_head {
    uint32_t length, cie_distance;
};

static size_t read_entry_size(const struct elf_image *image, uint64_t address, struct entry_head *head)
{
    bool is_sound = elf_image_copy(image, address, head, sizeof(*head)) &&
                    head->length >= sizeof(head->cie_distance) && head->length <= MAX_ENTRY_BYTES;

    return is_sound ? sizeof(head->length) + head->length : 0;
}

char *fde_excerpt(const struct elf_image *image, uint64_t fde, size_t *size)
{
    struct entry_head head = {0};
    size_t fde_size = read_entry_size(image, fde, &head);
    uint64_t cie = fde + sizeof(head.length) - head.cie_distance;
    size_t cie_size = fde_size && head.cie_distance ? read_entry_size(image, cie, &head) : 0;
    size_t entries_size = cie_size + fde_size + sizeof(head.length);

    *size = sizeof(struct excerpt) + entries_size;
    g_autofree struct excerpt *excerpt = cie_size ? g_malloc0(*size) : NULL;
    if (!excerpt || !elf_image_copy(image, cie, excerpt->entries, cie_size) ||
        !elf_image_copy(image, fde, excerpt->entries + cie_size, fde_size))
        return NULL;
    uint32_t distance = (uint32_t)(cie_size + sizeof(head.length));
    memcpy(excerpt->entries + distance, &distance, sizeof(distance));

    excerpt->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_shoff = offsetof(struct excerpt, none),
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = 3,
        .e_shstrndx = 1,
    };
    memcpy(excerpt->name_text, SECTION_NAMES, sizeof(SECTION_NAMES));
    excerpt->names = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                  .sh_offset = offsetof(struct excerpt, name_text),
                                  .sh_size = sizeof(SECTION_NAMES)};
    /* The FDE keeps its address, as it names its function relative to itself. */
    excerpt->frames = (Elf64_Shdr){.sh_name = 1,
                                   .sh_type = SHT_PROGBITS,
                                   .sh_flags = SHF_ALLOC,
                                   .sh_addr = fde - cie_size,
                                   .sh_offset = offsetof(struct excerpt, entries),
                                   .sh_size = entries_size};
    return (char *)g_steal_pointer(&excerpt);
}
