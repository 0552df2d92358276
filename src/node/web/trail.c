#include "node/web/trail.h"

#include "base/alloc.h"
#include "node/box_files.h"
#include "protocol/json_scan.h"

enum pick {
    EVENT,
    TIME,
    CLASS,
    ACTION,
    REASON,
    COUNT,
    METADATA,
    SEQUENCE,
    CONNECTION,
    DIRECTION,
    DESTINATION,
    HOSTNAME,
    ADDRESS,
    PORT,
    ACTOR,
    USER,
    CALLER,
    PICKS,
};

enum {
    OUTBOUND = 2,
    MAX_DIGITS = 15, /* so that sums of them fit */
};

static const struct json_pick picks[PICKS] = {
    [TIME] = JSON_PICK(EVENT, "time"),
    [CLASS] = JSON_PICK(EVENT, "class_uid"),
    [ACTION] = JSON_PICK(EVENT, "action"),
    [REASON] = JSON_PICK(EVENT, "status_detail"),
    [COUNT] = JSON_PICK(EVENT, "count"),
    [METADATA] = JSON_PICK(EVENT, "metadata"),
    [SEQUENCE] = JSON_PICK(METADATA, "sequence"),
    [CONNECTION] = JSON_PICK(EVENT, "connection_info"),
    [DIRECTION] = JSON_PICK(CONNECTION, "direction_id"),
    [DESTINATION] = JSON_PICK(EVENT, "dst_endpoint"),
    [HOSTNAME] = JSON_PICK(DESTINATION, "hostname"),
    [ADDRESS] = JSON_PICK(DESTINATION, "ip"),
    [PORT] = JSON_PICK(DESTINATION, "port"),
    [ACTOR] = JSON_PICK(EVENT, "actor"),
    [USER] = JSON_PICK(ACTOR, "user"),
    [CALLER] = JSON_PICK(USER, "uid"),
};

static json_int_t number_of(const struct json_span *span)
{
    bool fits = span->kind == JSON_KIND_NUMBER && span->text.len <= MAX_DIGITS;
    return fits ? strtoll(span->text.data, NULL, 10) : 0;
}

/* Escapes stay as they are. Names and identities have none. */
static struct cursor text_of(const struct json_span *span)
{
    return span->kind == JSON_KIND_STRING ? cursor_unquoted(span->text) : (struct cursor){ 0 };
}

/* A supervisor reads hostile bytes, so what it wrote is checked before it is put into an answer. */
static bool read_event(struct cursor line, struct trail_event *ret)
{
    struct error malformed;
    struct json_span spans[PICKS];
    if (memchr(line.data, '\r', line.len) || !json_scan(line, picks, PICKS, spans, &malformed))
        return false;
    *ret = (struct trail_event){
        .json = line.data,
        .sequence = number_of(&spans[SEQUENCE]),
        .time = number_of(&spans[TIME]),
        .class = number_of(&spans[CLASS]),
        .count = number_of(&spans[COUNT]) ?: 1,
        .denied = cursor_is(text_of(&spans[ACTION]), "Denied"),
        .reason = text_of(&spans[REASON]),
        .caller = text_of(&spans[CALLER]),
        .port = number_of(&spans[PORT]),
    };
    if (number_of(&spans[DIRECTION]) == OUTBOUND)
        ret->host = text_of(&spans[spans[HOSTNAME].kind ? HOSTNAME : ADDRESS]);
    return true;
}

json_int_t trail_last(const struct node *node, const json_t *record)
{
    struct error unreadable;
    scoped(segments_close) struct segment_writer files = { 0 };
    if (!box_files_open_audit(node, record, false, files.fds, &unreadable))
        return 0;
    return (json_int_t)segments_head(&files).sequence;
}

void trail_read(const struct node *node, const json_t *record, json_int_t after,
                bool (*each)(const struct trail_event *event, void *owner), void *owner)
{
    struct error unreadable;
    scoped(segments_stop_reading) struct segment_reader reader = { 0 };
    scoped_buf struct buf lines = { 0 };
    if (!box_files_open_audit(node, record, false, reader.fds, &unreadable))
        return;
    segments_seek(&reader, (uint64_t)after);
    for (; segments_read(&reader, &lines) && lines.len > 0; lines.len = 0) {
        for (char *rest = lines.data, *end;
             (end = memchr(rest, '\n', lines.len - (size_t)(rest - lines.data))); rest = end + 1) {
            struct trail_event event;
            *end = '\0';
            if (!read_event((struct cursor){ rest, (size_t)(end - rest) }, &event) ||
                event.sequence <= after)
                continue;
            after = event.sequence;
            if (!each(&event, owner))
                return;
        }
    }
}

char *trail_members(const json_t *record)
{
    scoped_buf struct buf text = { 0 };
    scoped_json json_t *members =
        json_pack("{s:s, s:s}", "sandbox", json_get_string(record, "name") ?: "", "sandbox_id",
                  json_get_string(record, "id") ?: "");
    json_write(&text, members);
    return xstrndup(text.data + 1, text.len - 2);
}
