/* The functions and variables in .symtab and .dynsym, by address and by name. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

struct elf_symbol {
    const char *name; /* as in the file, which owns it */
    uint64_t address;
    uint64_t size;
};

struct symbol_table;

/* `debug` is the separate debug file, or NULL. Both must outlive the table. */
struct symbol_table *symbol_table_new(Elf *elf, Elf *debug);
void symbol_table_free(struct symbol_table *table);

/* Each gives the best known of several aliases, or NULL. */
const struct elf_symbol *symbol_table_function_at(const struct symbol_table *table, uint64_t address);
const struct elf_symbol *symbol_table_variable_at(const struct symbol_table *table, uint64_t address);
const struct elf_symbol *symbol_table_find(const struct symbol_table *table, const char *name);
