// Text in aligned columns. Start from `Table table = {.arena = arena}`; the first row is the
// heading.
#ifndef OPGATE_CLI_TABLE_H
#define OPGATE_CLI_TABLE_H

#include "base/arena.h"

enum { TABLE_COLUMNS = 8 };

typedef struct {
    const char *cells[TABLE_COLUMNS]; // NULL is empty
} TableRow;

typedef struct {
    Arena *arena;
    TableRow *rows;
    size_t count;
} Table;

// Copies the cells.
void table_add(Table *table, TableRow row);
#define TABLE_ADD(table, ...) table_add((table), (TableRow){{__VA_ARGS__}})

// Prints a blank line and the table, less its empty columns; nothing if it has only a heading.
void table_print(const Table *table);

#endif
