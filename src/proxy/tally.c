#include "proxy/tally.h"

#include <string.h>

#include "base/alloc.h"

struct tally_row {
    char *subject, *reason, *rule, *remedy;
    unsigned revision;
    uint64_t count;
};

static bool row_is(const struct tally_row *row, const struct tally_entry *entry)
{
    return row->revision == entry->revision && strcmp(row->subject, entry->subject) == 0 &&
           strcmp(row->reason, entry->reason) == 0 && strcmp(row->rule, entry->rule) == 0;
}

void tally_add(struct tally *tally, const struct tally_entry *entry)
{
    for (size_t i = 0; i < tally->count; i++) {
        if (row_is(&tally->rows[i], entry)) {
            tally->rows[i].count++;
            return;
        }
    }
    if (tally->count == TALLY_MAX_ENTRIES) {
        tally->others++;
        tally->others_revision = entry->revision;
        return;
    }
    tally->rows = xreallocarray(tally->rows, tally->count + 1, sizeof *tally->rows);
    tally->rows[tally->count++] = (struct tally_row){
        .subject = xstrdup(entry->subject),
        .reason = xstrdup(entry->reason),
        .rule = xstrdup(entry->rule),
        .remedy = entry->remedy ? xstrdup(entry->remedy) : NULL,
        .revision = entry->revision,
        .count = 1,
    };
}

static json_t *row_to_json(const struct tally_row *row)
{
    return json_pack("{so so so sI sI so*}", "subject", json_escaped(row->subject), "reason",
                     json_escaped(row->reason), "rule", json_escaped(row->rule), "revision",
                     (json_int_t)row->revision, "count", (json_int_t)row->count, "remedy",
                     row->remedy ? json_escaped(row->remedy) : NULL);
}

json_t *tally_to_json(const struct tally *tally)
{
    json_t *list = json_array();
    for (size_t i = 0; i < tally->count; i++)
        json_array_append_new(list, row_to_json(&tally->rows[i]));
    struct tally_row others = {
        "others", "see the audit log", "various", NULL, tally->others_revision, tally->others,
    };
    if (others.count > 0)
        json_array_append_new(list, row_to_json(&others));
    return list;
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->count; i++) {
        free(tally->rows[i].subject);
        free(tally->rows[i].reason);
        free(tally->rows[i].rule);
        free(tally->rows[i].remedy);
    }
    free(tally->rows);
    *tally = (struct tally){ 0 };
}
