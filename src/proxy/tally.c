#include "proxy/tally.h"

#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"

struct tally_row {
    char *subject, *reason, *rule, *remedy, *layer;
    unsigned revision;
    uint64_t count;
    char *host;
    uint16_t port;
    int64_t time; /* of the last */
};

static bool row_is(const struct tally_row *row, const struct tally_entry *entry)
{
    return row->revision == entry->revision && strcmp(row->subject, entry->subject) == 0 &&
           strcmp(row->reason, entry->reason) == 0 && strcmp(row->rule, entry->rule) == 0;
}

static void row_free(struct tally_row *row)
{
    free(row->subject);
    free(row->reason);
    free(row->rule);
    free(row->remedy);
    free(row->layer);
    free(row->host);
}

static void drop_stalest(struct tally *tally)
{
    struct tally_row *stalest = tally->rows, *end = tally->rows + tally->count--;
    for (struct tally_row *row = tally->rows; row < end; row++)
        stalest = row->time < stalest->time ? row : stalest;
    tally->others += stalest->count;
    tally->others_revision = stalest->revision;
    row_free(stalest);
    memmove(stalest, stalest + 1, (size_t)(end - stalest - 1) * sizeof *stalest);
}

void tally_add(struct tally *tally, const struct tally_entry *entry)
{
    int64_t now = clock_ms(CLOCK_REALTIME);
    for (size_t i = 0; i < tally->count; i++) {
        if (row_is(&tally->rows[i], entry)) {
            tally->rows[i].count++;
            tally->rows[i].time = now;
            return;
        }
    }
    if (tally->count == TALLY_MAX_ENTRIES)
        drop_stalest(tally);
    tally->rows = xreallocarray(tally->rows, tally->count + 1, sizeof *tally->rows);
    tally->rows[tally->count++] = (struct tally_row){
        .subject = xstrdup(entry->subject),
        .reason = xstrdup(entry->reason),
        .rule = xstrdup(entry->rule),
        .remedy = entry->remedy ? xstrdup(entry->remedy) : NULL,
        .layer = xstrdup(entry->layer),
        .revision = entry->revision,
        .count = 1,
        .host = entry->host ? xstrdup(entry->host) : NULL,
        .port = entry->port,
        .time = now,
    };
}

static json_t *row_to_json(const struct tally_row *row)
{
    return json_pack("{so so so ss sI sI so* ss* so* so*}", "subject", json_escaped(row->subject),
                     "reason", json_escaped(row->reason), "rule", json_escaped(row->rule), "layer",
                     row->layer, "revision", (json_int_t)row->revision, "count",
                     (json_int_t)row->count, "remedy",
                     row->remedy ? json_escaped(row->remedy) : NULL, "host", row->host, "port",
                     row->host ? json_integer(row->port) : NULL, "time",
                     row->time ? json_integer(row->time) : NULL);
}

json_t *tally_to_json(const struct tally *tally)
{
    json_t *list = json_array();
    for (size_t i = 0; i < tally->count; i++)
        json_array_append_new(list, row_to_json(&tally->rows[i]));
    struct tally_row others = {
        "others",  "see the audit log",    "various",     NULL,
        "various", tally->others_revision, tally->others,
    };
    if (others.count > 0)
        json_array_append_new(list, row_to_json(&others));
    return list;
}

void tally_free(struct tally *tally)
{
    for (size_t i = 0; i < tally->count; i++)
        row_free(&tally->rows[i]);
    free(tally->rows);
    *tally = (struct tally){ 0 };
}
