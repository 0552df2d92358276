/* They are kept in a file: {version, place, series, last: the last one's number, notes}. */
#include "node/placement/notes.h"

#include <fcntl.h>
#include <stdio.h>

#include "fleet/protocol.h"
#include "node/placement/remote.h"

#define NOTES "notes.json"
#define NEXT_NOTES "notes.next"

enum {
    VERSION = 1,
    KEPT = 256,
};

static char *path_of(const struct box *box, const char *name)
{
    return box_files_path(box->node, json_get_string(box->record, "id"), name);
}

/* Those of an earlier start are not this place's to log. */
static json_t *load(const struct box *box)
{
    scoped_free char *path = path_of(box, NOTES);
    scoped_json json_t *kept = json_read_file(path, WIRE_MAX_BODY);
    if (json_get_integer(kept, "version") == VERSION &&
        json_is_array(json_object_get(kept, "notes")) &&
        json_member_is(kept, "place", remote_id(box->record)))
        return move_ptr(&kept);
    return json_pack("{s:i, s:s, s:I, s:[]}", "version", VERSION, "place", remote_id(box->record),
                     "series", (json_int_t)arc4random(), "notes");
}

/* An older file would have the next note take this one's number. */
static void save(const struct box *box, const json_t *kept)
{
    scoped_free char *next = path_of(box, NEXT_NOTES), *path = path_of(box, NOTES);
    if (json_write_file(path, next, kept))
        return;
    fprintf(stderr, "cordond: cannot write %s: %m\n", path);
    unlink(path);
}

static void send_last(const struct box *box, const json_t *kept, size_t count)
{
    const json_t *notes = json_object_get(kept, "notes");
    for (; count > 0; count--) {
        scoped_buf struct buf body = { 0 };
        buf_put_u32(&body, (uint32_t)json_get_integer(kept, "series"));
        buf_put_u32(&body, (uint32_t)json_get_integer(kept, "last") + 1 - (uint32_t)count);
        json_write(&body, json_array_get(notes, json_array_size(notes) - count));
        link_send(box->link, ENVOY_NOTE, buf_view(&body), NULL, 0);
    }
}

void notes_add(const struct box *box, const json_t *note)
{
    scoped_json json_t *kept = load(box);
    json_t *notes = json_object_get(kept, "notes");
    if (json_array_size(notes) >= KEPT)
        json_array_remove(notes, 0);
    json_array_append(notes, (json_t *)note);
    json_object_set_new(kept, "last", json_integer((uint32_t)json_get_integer(kept, "last") + 1));
    save(box, kept);
    send_last(box, kept, 1);
}

void notes_resend(const struct box *box)
{
    scoped_json json_t *kept = load(box);
    send_last(box, kept, json_array_size(json_object_get(kept, "notes")));
}
