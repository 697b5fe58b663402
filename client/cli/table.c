#include "cli/table.h"

#include "cli/console.h"

enum { COLUMN_GAP = 2 };

void table_add(Table *table, TableRow row) {
    Text escaped = {0};
    for (int column = 0; column < TABLE_COLUMNS; column++) {
        text_clear(&escaped);
        text_append_printable(&escaped, row.cells[column] ? row.cells[column] : "");
        row.cells[column] = or_exit(arena_strdup(table->arena, text_or_exit(&escaped)));
    }
    text_free(&escaped);
    table->rows = or_exit(arena_grow(table->arena, table->rows, table->count, sizeof row));
    table->rows[table->count++] = row;
}

static int count_characters(const char *utf8) {
    int count = 0;
    for (; *utf8; utf8++) {
        count += (*utf8 & 0xC0) != 0x80;
    }
    return count;
}

// 0 if there is nothing under the heading.
static int column_width(const Table *table, int column) {
    int width = 0;
    for (size_t row = table->count; row-- > 0;) {
        int characters = count_characters(table->rows[row].cells[column]);
        if (characters > width && (row > 0 || width > 0)) {
            width = characters;
        }
    }
    return width;
}

static void print_row(const TableRow *row, const int widths[TABLE_COLUMNS]) {
    Text line = {0};
    int padding = 0; // owed before the next cell that has text, so that no line ends in spaces
    for (int column = 0; column < TABLE_COLUMNS; column++) {
        const char *cell = row->cells[column];
        if (widths[column] == 0) {
            continue;
        }
        if (*cell) {
            text_printf(&line, "%*s%s", padding, "", cell);
            padding = 0;
        }
        padding += widths[column] - count_characters(cell) + COLUMN_GAP;
    }
    say("%s", text_or_exit(&line));
    text_free(&line);
}

void table_print(const Table *table) {
    if (table->count < 2) {
        return;
    }
    int widths[TABLE_COLUMNS];
    for (int column = 0; column < TABLE_COLUMNS; column++) {
        widths[column] = column_width(table, column);
    }
    say_blank_line();
    for (size_t row = 0; row < table->count; row++) {
        print_row(&table->rows[row], widths);
    }
}
