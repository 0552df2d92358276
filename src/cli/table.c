#include "cli/table.h"

#include <sys/param.h>

#include "cli/call.h"
#include "cli/report.h"

enum {
    MAX_COLUMNS = 12,
};

void table_add(struct buf *out, const json_t *rows, const struct column *columns, size_t across)
{
    size_t widths[MAX_COLUMNS] = { 0 };
    scoped_strv struct strv cells = { 0 };
    for (size_t i = 0; i < (json_array_size(rows) + 1) * across; i++) {
        const struct column *column = &columns[i % across];
        const json_t *row = json_array_get(rows, i / across - 1);
        struct buf cell = { 0 };
        if (i < across)
            buf_add_text(&cell, column->title);
        else if (column->add)
            column->add(&cell, row);
        else
            report_add_value(&cell, json_object_get(row, column->key));
        widths[i % across] = MAX(widths[i % across], cell.len);
        strv_add_owned(&cells, buf_take(&cell));
    }
    for (size_t i = 0; i < cells.len; i++) {
        if (i % across == across - 1)
            buf_printf(out, "%s\n", cells.items[i]);
        else
            buf_printf(out, "%-*s  ", (int)widths[i % across], cells.items[i]);
    }
}

int table_fetch(const char *sandbox, const char *path, const struct column *columns, size_t across,
                bool json)
{
    struct error err;
    scoped_json json_t *rows = call_json(&(struct call){ "GET", sandbox, path }, &err);
    if (!rows)
        return report_error(&err, json);
    scoped_buf struct buf text = { 0 };
    if (json)
        report_json(rows);
    else
        table_add(&text, rows, columns, across);
    report_text(buf_view(&text));
    return 0;
}
