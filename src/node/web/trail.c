#include "node/web/trail.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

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
    SHORT_LOG = 16 << 10,
    MAX_CLUE = 64, /* bytes of it that are compared, which bounds the work at each place */
    CASE_BIT = 0x20,
};

typedef uint8_t block __attribute__((vector_size(16)));
typedef uint64_t block_halves __attribute__((vector_size(16)));

struct reading {
    json_int_t after;
    trail_visitor *each;
    void *owner;
    struct cursor clue;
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

/* Whether the clue may start within a block from here, by its first, middle and last bytes. */
static bool may_start(const char *at, struct cursor clue)
{
    const size_t places[] = { 0, clue.len / 2, clue.len - 1 };
    block_halves all = ~(block_halves){ 0 };
#pragma GCC unroll 3
    for (size_t i = 0; i < ARRAY_LEN(places); i++) {
        block bytes;
        memcpy(&bytes, at + places[i], sizeof bytes);
        all &= (block_halves)((bytes | CASE_BIT) == (uint8_t)(clue.data[places[i]] | CASE_BIT));
    }
    return all[0] || all[1];
}

/* strcasestr takes twenty times as long. */
static const char *find_clue(const char *at, const char *end, struct cursor clue)
{
    for (size_t left; (left = (size_t)(end - at)) >= clue.len;) {
        size_t places = MIN(left - clue.len + 1, sizeof(block));
        if (places < sizeof(block) || may_start(at, clue))
            for (size_t i = 0; i < places; i++)
                if (!((at[i] ^ clue.data[0]) & ~CASE_BIT) &&
                    strncasecmp(at + i, clue.data, clue.len) == 0)
                    return at + i;
        at += places;
    }
    return NULL;
}

/* The start of the first line that has it, or `end`. */
static char *skip_to_clue(char *at, char *end, struct cursor clue)
{
    const char *found = find_clue(at, end, clue);
    if (!found)
        return end;
    char *lf = memrchr(at, '\n', (size_t)(found - at));
    return lf ? lf + 1 : at;
}

/* Whether to go on. This cuts the lines up. */
static bool visit(struct reading *reading, char *lines, size_t len)
{
    json_int_t before = reading->after;
    for (char *rest = lines, *end = lines + len, *lf;; rest = lf + 1) {
        struct trail_event event;
        if (reading->clue.len > 0 && reading->after > before)
            rest = skip_to_clue(rest, end, reading->clue);
        lf = memchr(rest, '\n', (size_t)(end - rest));
        if (!lf)
            return true;
        *lf = '\0';
        if (!read_event((struct cursor){ rest, (size_t)(lf - rest) }, &event) ||
            event.sequence <= reading->after)
            continue;
        reading->after = event.sequence;
        if (!reading->each(&event, reading->owner))
            return false;
    }
}

void trail_skim(const struct node *node, const json_t *record, json_int_t after, const char *clue,
                trail_visitor *each, void *owner)
{
    struct error unreadable;
    struct reading reading = { after, each, owner, { clue, strnlen(clue, MAX_CLUE) } };
    scoped(segments_stop_reading) struct segment_reader reader = { 0 };
    scoped_buf struct buf lines = { 0 };
    if (!box_files_open_audit(node, record, false, reader.fds, &unreadable))
        return;
    segments_seek(&reader, (uint64_t)after);
    while (segments_read(&reader, &lines) && lines.len > 0 &&
           visit(&reading, lines.data, lines.len))
        lines.len = 0;
}

void trail_read(const struct node *node, const json_t *record, json_int_t after,
                trail_visitor *each, void *owner)
{
    trail_skim(node, record, after, "", each, owner);
}

/* The second file is looked at last: if it is empty even then, the first had all that there was. */
bool trail_read_short(const struct node *node, const char *id, json_int_t after,
                      trail_visitor *each, void *owner)
{
    struct stat st;
    char lines[SHORT_LOG];
    scoped_free char *first = box_files_path(node, id, BOX_AUDIT);
    scoped_free char *second = box_files_path(node, id, BOX_AUDIT_SECOND);
    scoped_fd int fd = open(first, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : pread(fd, lines, sizeof lines, 0);
    if (got < 0 || got == sizeof lines ||
        (stat(second, &st) == 0 ? st.st_size > 0 : errno != ENOENT))
        return false;
    visit(&(struct reading){ after, each, owner }, lines, (size_t)got);
    return true;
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
