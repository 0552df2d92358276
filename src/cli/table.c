#include "cli/table.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "cli/call.h"
#include "cli/report.h"

#define ELLIPSIS "..."

enum {
    GAP = 2,
    LEAST_USEFUL = 16, /* of a column that is cut or folded */
    LEAST_POSSIBLE = 4,
};

struct lane {
    const struct column *column;
    size_t width;       /* 0 if it is left out */
    struct cursor rest; /* of the cell that is being printed */
};

struct layout {
    struct look look;
    struct lane *lanes, *end;
};

void sheet_free(struct sheet *sheet)
{
    strv_free(&sheet->cells);
}

void sheet_add(struct sheet *sheet, const json_t *row)
{
    if (sheet->json)
        return strv_add_owned(&sheet->cells,
                              json_dumps(row, JSON_COMPACT | JSON_ENCODE_ANY) ?: xstrdup("null"));
    for (size_t i = 0; i < sheet->table->across; i++) {
        const struct column *column = &sheet->table->columns[i];
        struct buf cell = { 0 };
        if (column->add)
            column->add(&cell, row);
        else
            report_add_value(&cell, json_object_get(row, column->key));
        strv_add_owned(&sheet->cells, buf_take(&cell));
    }
}

/* Fitting */

/* With no column that can give way wider than `most`. */
static size_t total_width(const struct layout *layout, size_t most)
{
    size_t total = 0;
    for (const struct lane *lane = layout->lanes; lane < layout->end; lane++)
        if (lane->width > 0)
            total += GAP + (lane->column->fit == FIT_WHOLE ? lane->width : MIN(lane->width, most));
    return total - GAP;
}

static bool leave_one_out(struct layout *layout)
{
    struct lane *sparest = NULL;
    for (struct lane *lane = layout->lanes; lane < layout->end; lane++)
        if (lane->width > 0 && lane->column->spare > (sparest ? sparest->column->spare : 0))
            sparest = lane;
    if (sparest)
        sparest->width = 0;
    return sparest;
}

static bool narrow_widest(struct layout *layout, bool whole_too, size_t least)
{
    struct lane *widest = NULL;
    for (struct lane *lane = layout->lanes; lane < layout->end; lane++)
        if ((whole_too || lane->column->fit != FIT_WHOLE) &&
            lane->width > (widest ? widest->width : least))
            widest = lane;
    if (widest)
        widest->width = MIN(widest->width - 1, layout->look.columns);
    return widest;
}

static void fit(struct layout *layout)
{
    size_t columns = layout->look.columns;
    while (total_width(layout, LEAST_USEFUL) > columns && leave_one_out(layout))
        continue;
    while (total_width(layout, SIZE_MAX) > columns &&
           (narrow_widest(layout, false, LEAST_USEFUL / 2) ||
            narrow_widest(layout, true, LEAST_POSSIBLE)))
        continue;
}

/* Printing */

/* Gives the width that it took. */
static size_t add_part(const struct look *look, struct buf *out, struct lane *lane, enum tone tone)
{
    bool cut = lane->column->fit == FIT_CUT && look_width(lane->rest) > lane->width;
    size_t mark = cut ? strlen(ELLIPSIS) : 0;
    struct cursor part = cut ? look_take(&lane->rest, lane->width - MIN(mark, lane->width))
                             : look_take_words(&lane->rest, lane->width);
    look_paint(look, out, tone, part);
    if (cut) {
        look_paint(look, out, TONE_FAINT, cursor_of(ELLIPSIS));
        lane->rest.len = 0;
    }
    return look_width(part) + mark;
}

/* One line of a row. True if there is more. */
static bool add_line(struct layout *layout, struct buf *out, char *const *cells, bool heading)
{
    bool more = false;
    size_t owed = 0; /* spaces, which the end of a line does without */
    for (struct lane *lane = layout->lanes; lane < layout->end; lane++, cells++) {
        size_t used = 0;
        if (lane->width == 0)
            continue;
        if (!cursor_empty(&lane->rest)) {
            enum tone tone = lane->column->is_state ? report_tone(*cells) : TONE_PLAIN;
            buf_printf(out, "%*s", (int)owed, "");
            owed = 0;
            used = add_part(&layout->look, out, lane, heading ? TONE_STRONG : tone);
        }
        owed += lane->width - MIN(used, lane->width) + GAP;
        more |= !cursor_empty(&lane->rest);
    }
    buf_add_text(out, "\n");
    return more;
}

static void measure_row(struct layout *layout, char *const *cells)
{
    for (struct lane *lane = layout->lanes; lane < layout->end; lane++, cells++) {
        size_t width = look_width(cursor_of(*cells));
        lane->width = MAX(lane->width, width ?: 1);
    }
}

static void add_row(struct layout *layout, struct buf *out, char *const *cells, bool heading)
{
    for (struct lane *lane = layout->lanes; lane < layout->end; lane++)
        lane->rest = cursor_of(cells[lane - layout->lanes]);
    while (add_line(layout, out, cells, heading))
        continue;
}

static void report_rows(const struct sheet *sheet, struct look look)
{
    const struct table *table = sheet->table;
    scoped_free struct lane *lanes = xcalloc(table->across, sizeof *lanes);
    struct layout layout = { look, lanes, lanes + table->across };
    scoped_strv struct strv titles = { 0 };
    for (size_t i = 0; i < table->across; i++) {
        lanes[i].column = &table->columns[i];
        strv_add(&titles, table->columns[i].title ?: "");
    }
    measure_row(&layout, titles.items);
    for (size_t first = 0; first < sheet->cells.len; first += table->across)
        measure_row(&layout, sheet->cells.items + first);
    fit(&layout);

    scoped_buf struct buf text = { 0 };
    if (table->columns[0].title)
        add_row(&layout, &text, titles.items, true);
    for (size_t first = 0; first < sheet->cells.len; first += table->across)
        add_row(&layout, &text, sheet->cells.items + first, false);
    report_text(buf_view(&text));
}

static void report_array(const struct strv *rows)
{
    scoped_buf struct buf text = { 0 };
    buf_add_text(&text, "[");
    for (size_t i = 0; i < rows->len; i++)
        buf_printf(&text, "%s%s", i > 0 ? "," : "", rows->items[i]);
    buf_add_text(&text, "]\n");
    report_json_lines(buf_view(&text));
}

void sheet_report(const struct sheet *sheet)
{
    struct look look = look_of(STDOUT_FILENO);
    if (sheet->json)
        report_array(&sheet->cells);
    else if (sheet->cells.len == 0 && look.columns != LOOK_UNBOUNDED)
        report_notice(sheet->table->empty);
    else
        report_rows(sheet, look);
}

void table_report(const struct table *table, const json_t *rows, bool json)
{
    scoped(sheet_free) struct sheet sheet = { table, json };
    for (size_t i = 0; i < json_array_size(rows); i++)
        sheet_add(&sheet, json_array_get(rows, i));
    sheet_report(&sheet);
}

int table_fetch(const struct table *table, const char *sandbox, const char *path, bool json)
{
    struct error err;
    scoped_json json_t *rows = call_json(&(struct call){ "GET", sandbox, path }, &err);
    if (!rows)
        return report_error(&err, json);
    table_report(table, rows, json);
    return 0;
}
