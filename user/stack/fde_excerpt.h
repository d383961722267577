/* libdw reads and indexes a file's whole .eh_frame, which for LLVM's takes as long as the target needs
 * to fill the ring. So it is handed a tiny ELF file that holds one function's entry alone. */
#pragma once

#include "base/elf_image.h"

/* For the FDE at the address `fde`. NULL if that is damaged; else the caller g_free()s it. */
char *fde_excerpt(const struct elf_image *image, uint64_t fde, size_t *size);
