/* Names of functions by address, from ELF symbol tables or the kernel's list. */
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

struct function_table *function_table_new(void);
void function_table_free(struct function_table *table);

void function_table_add(struct function_table *table, uint64_t start, uint64_t bytes,
                        const char *name);

/* Adds the functions of a file's SHT_SYMTAB or SHT_DYNSYM. False if it has no such section. */
bool function_table_add_elf(struct function_table *table, Elf *elf, unsigned section_type);

/*
 * The name of the nearest function that starts at or before the address, provided that it reaches
 * that far; else NULL. A function of unknown size has its first byte alone.
 */
const char *function_table_find(struct function_table *table, uint64_t address);
