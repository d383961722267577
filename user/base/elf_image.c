#include "base/elf_image.h"

#include <errno.h>
#include <gelf.h>
#include <string.h>

#include "base/util.h"

#define MAX_SYMBOLS (1u << 20)
#define MAX_STRING_BYTES (64u << 20)
#define MAX_CHAIN 4096

static bool read_at(int fd, uint64_t offset, void *into, size_t size)
{
    return offset <= INT64_MAX && pread(fd, into, size, (off_t)offset) == (ssize_t)size;
}

const Elf64_Phdr *elf_image_segment(const struct elf_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->segment_count; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

int elf_image_read(struct elf_image *image, int fd)
{
    Elf64_Ehdr header;

    if (!read_at(fd, 0, &header, sizeof(header)) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_machine != EM_X86_64 || header.e_phentsize != sizeof(Elf64_Phdr) ||
        header.e_phnum > ELF_MAX_SEGMENTS ||
        !read_at(fd, header.e_phoff, image->segments, header.e_phnum * sizeof(Elf64_Phdr)))
        return -ENOEXEC;
    image->fd = fd;
    image->entry = header.e_entry;
    image->segment_count = header.e_phnum;
    image->dynamic_count = 0;

    const Elf64_Phdr *dynamic = elf_image_segment(image, PT_DYNAMIC);
    size_t count = dynamic ? MIN(dynamic->p_filesz / sizeof(Elf64_Dyn), ELF_MAX_DYNAMIC) : 0;
    if (count && elf_image_copy(image, dynamic->p_vaddr, image->dynamic, count * sizeof(Elf64_Dyn)))
        while (image->dynamic_count < count && image->dynamic[image->dynamic_count].d_tag != DT_NULL)
            image->dynamic_count++;
    return 0;
}

bool elf_image_file_offset(const struct elf_image *image, uint64_t address, uint64_t *offset)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    }
    return false;
}

bool elf_image_copy(const struct elf_image *image, uint64_t address, void *into, size_t size)
{
    uint64_t offset;

    return elf_image_file_offset(image, address, &offset) && read_at(image->fd, offset, into, size);
}

const Elf64_Dyn *elf_image_dynamic(const struct elf_image *image, int64_t tag)
{
    for (size_t i = 0; i < image->dynamic_count; i++)
        if (image->dynamic[i].d_tag == tag)
            return &image->dynamic[i];
    return NULL;
}

static uint64_t dynamic_value(const struct elf_image *image, int64_t tag)
{
    const Elf64_Dyn *entry = elf_image_dynamic(image, tag);

    return entry ? entry->d_un.d_val : 0;
}

static bool read_string(int fd, uint64_t offset, char *into, size_t size)
{
    ssize_t got = offset <= INT64_MAX ? pread(fd, into, size, (off_t)offset) : -1;

    return got > 0 && memchr(into, '\0', (size_t)got);
}

static bool read_dynamic_string(const struct elf_image *image, uint64_t index, char *into, size_t size)
{
    uint64_t offset;

    return elf_image_file_offset(image, dynamic_value(image, DT_STRTAB) + index, &offset) &&
           read_string(image->fd, offset, into, size);
}

bool elf_image_string(const struct elf_image *image, const Elf64_Dyn *entry, char *into, size_t size)
{
    return entry && read_dynamic_string(image, entry->d_un.d_val, into, size);
}

bool elf_image_interpreter(const struct elf_image *image, char *into, size_t size)
{
    const Elf64_Phdr *segment = elf_image_segment(image, PT_INTERP);

    return segment && read_string(image->fd, segment->p_offset, into, size);
}

struct gnu_hash {
    uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    uint64_t buckets, chains;
};

static bool read_gnu_hash(const struct elf_image *image, struct gnu_hash *table)
{
    const size_t header = offsetof(struct gnu_hash, buckets);
    uint64_t address = dynamic_value(image, DT_GNU_HASH);

    if (!address || !elf_image_copy(image, address, table, header) || !table->bucket_count)
        return false;
    table->buckets = address + header + table->bloom_words * 8ULL;
    table->chains = table->buckets + table->bucket_count * 4ULL - table->first_symbol * 4ULL;
    return true;
}

static bool is_export_named(const struct elf_image *image, uint32_t index, const char *name)
{
    Elf64_Sym symbol;
    char found[128];

    return elf_image_copy(image, dynamic_value(image, DT_SYMTAB) + index * sizeof(symbol), &symbol,
                          sizeof(symbol)) &&
           symbol.st_shndx != SHN_UNDEF && read_dynamic_string(image, symbol.st_name, found, sizeof(found)) &&
           !strcmp(found, name);
}

struct wanted_name {
    const char *name;
    bool found;
};

static void match_name(const char *name, UNUSED const Elf64_Sym *symbol, void *context)
{
    struct wanted_name *wanted = context;

    wanted->found |= !strcmp(name, wanted->name);
}

bool elf_image_exports(const struct elf_image *image, const char *name)
{
    struct gnu_hash table;
    uint32_t hash = 5381;
    uint32_t index;

    if (!read_gnu_hash(image, &table)) {
        struct wanted_name wanted = {.name = name};
        elf_image_visit_exports(image, match_name, &wanted);
        return wanted.found;
    }
    for (const char *c = name; *c; c++)
        hash = hash * 33 + (unsigned char)*c;
    if (!elf_image_copy(image, table.buckets + hash % table.bucket_count * 4ULL, &index, 4) || !index)
        return false;
    for (uint32_t link = 0, steps = 0; !(link & 1) && steps < MAX_CHAIN; index++, steps++) {
        if (!elf_image_copy(image, table.chains + index * 4ULL, &link, 4))
            return false;
        if ((link | 1) == (hash | 1) && is_export_named(image, index, name))
            return true;
    }
    return false;
}

/* Only the hash tables say how many dynamic symbols there are. */
static uint32_t count_dynamic_symbols(const struct elf_image *image)
{
    struct gnu_hash table;
    uint32_t count = 0;

    if (!read_gnu_hash(image, &table)) {
        uint64_t classic = dynamic_value(image, DT_HASH);
        return classic && elf_image_copy(image, classic + 4, &count, 4) ? count : 0;
    }
    AUTO_FREE uint32_t *buckets = table.bucket_count <= MAX_SYMBOLS ? malloc(table.bucket_count * 4UL) : NULL;
    if (!buckets || !elf_image_copy(image, table.buckets, buckets, table.bucket_count * 4UL))
        return 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        count = MAX(count, buckets[i]);
    for (uint32_t link = 0, steps = 0; count && !(link & 1) && steps < MAX_CHAIN; count++, steps++)
        if (!elf_image_copy(image, table.chains + count * 4ULL, &link, 4))
            return 0;
    return count;
}

void elf_image_visit_exports(const struct elf_image *image, elf_symbol_visitor *visit, void *context)
{
    uint32_t count = count_dynamic_symbols(image);
    uint64_t string_bytes = dynamic_value(image, DT_STRSZ);

    if (!count || count > MAX_SYMBOLS || string_bytes > MAX_STRING_BYTES)
        return;
    AUTO_FREE Elf64_Sym *symbols = malloc(count * sizeof(*symbols));
    AUTO_FREE char *strings = malloc(string_bytes + 1);
    if (!symbols || !strings ||
        !elf_image_copy(image, dynamic_value(image, DT_SYMTAB), symbols, count * sizeof(*symbols)) ||
        !elf_image_copy(image, dynamic_value(image, DT_STRTAB), strings, string_bytes))
        return;
    strings[string_bytes] = '\0';
    for (uint32_t i = 0; i < count; i++)
        if (symbols[i].st_shndx != SHN_UNDEF && symbols[i].st_name < string_bytes)
            visit(strings + symbols[i].st_name, &symbols[i], context);
}

void elf_image_visit_symtab(const struct elf_image *image, elf_symbol_visitor *visit, void *context)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(image->fd, ELF_C_READ, NULL);

    for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB ||
            header.sh_size / sizeof(symbol) > MAX_SYMBOLS)
            continue;
        Elf_Data *data = elf_getdata(section, NULL);
        for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
            const char *name =
                symbol.st_shndx != SHN_UNDEF ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
            if (name)
                visit(name, &symbol, context);
        }
        break;
    }
    elf_end(elf);
}

bool elf_image_find_unwind_entry(const struct elf_image *image, uint64_t address, struct unwind_entry *found)
{
    /* The encodings that every linker uses for .eh_frame_hdr's sorted table. */
    static const uint8_t usual[4] = {1, 0x1b, 0x03, 0x3b};
    const Elf64_Phdr *segment = elf_image_segment(image, PT_GNU_EH_FRAME);
    struct {
        uint8_t encodings[4];
        int32_t eh_frame;
        uint32_t count;
    } header;

    *found = (struct unwind_entry){0};
    if (!segment || !elf_image_copy(image, segment->p_vaddr, &header, sizeof(header)) ||
        memcmp(header.encodings, usual, sizeof(usual)) != 0)
        return false;
    for (uint32_t low = 0, high = header.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        struct {
            int32_t function, fde;
        } row;
        if (!elf_image_copy(image, segment->p_vaddr + sizeof(header) + middle * sizeof(row), &row,
                            sizeof(row)))
            return false;
        if (segment->p_vaddr + (uint64_t)(int64_t)row.function > address) {
            found->next_function = segment->p_vaddr + (uint64_t)(int64_t)row.function;
            high = middle;
        } else {
            found->fde = segment->p_vaddr + (uint64_t)(int64_t)row.fde;
            low = middle + 1;
        }
    }
    return true;
}

uint64_t elf_image_function_size(const struct elf_image *image, uint64_t address)
{
    struct unwind_entry entry;

    return elf_image_find_unwind_entry(image, address, &entry) && entry.next_function
               ? entry.next_function - address
               : 0;
}
