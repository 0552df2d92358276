#include "node/roll.h"

#include "base/loop.h"
#include "node/store.h"
#include "protocol/json_scan.h"

enum pick {
    RECORD,
    NAME,
    ID,
    IDENTITY,
    PICKS,
};

static const struct json_pick picks[PICKS] = {
    [NAME] = JSON_PICK(RECORD, "name"),
    [ID] = JSON_PICK(RECORD, "id"),
    [IDENTITY] = JSON_PICK(RECORD, "identity"),
};

struct roll {
    const struct roll_reader *reader;
    void *state;
    json_int_t position;
    struct event *turn;
};

static bool put_scanned(struct buf *out, const char *text)
{
    struct error unusual;
    struct json_span spans[PICKS];
    if (!json_scan(cursor_of(text), picks, PICKS, spans, &unusual))
        return false;
    for (size_t i = NAME; i < PICKS; i++)
        if (spans[i].kind != JSON_KIND_STRING || spans[i].escaped)
            return false;
    for (size_t i = NAME; i < PICKS; i++) {
        struct cursor value = cursor_unquoted(spans[i].text);
        buf_add(out, value.data, value.len);
        buf_put_string(out, "");
    }
    return true;
}

static bool put_parsed(struct buf *out, const struct store *store, const char *text,
                       struct error *err)
{
    scoped_json json_t *record = store_parse_record(store, text, err);
    for (size_t i = NAME; i < PICKS; i++)
        buf_put_string(out, json_get_string(record, picks[i].key.data) ?: "");
    return record != NULL;
}

static bool put_names(struct buf *out, const struct store *store, struct cursor texts,
                      struct error *err)
{
    for (const char *text; cursor_string(&texts, &text);)
        if (!put_scanned(out, text) && !put_parsed(out, store, text, err))
            return false;
    return true;
}

bool roll_read_names(struct store *store, json_int_t *position, struct buf *ret, struct error *err)
{
    scoped_buf struct buf page = { 0 };
    return store_page_texts(store, position, &page, err) &&
           put_names(ret, store, buf_view(&page), err);
}

bool roll_find_name(struct store *store, const char *name, struct buf *ret, struct error *err)
{
    scoped_buf struct buf found = { 0 };
    return store_find_texts(store, STORE_SANDBOX, name, &found, err) &&
           put_names(ret, store, buf_view(&found), err);
}

bool roll_take_name(struct cursor *in, struct roll_name *ret)
{
    return cursor_string(in, &ret->name) && cursor_string(in, &ret->id) &&
           cursor_string(in, &ret->identity);
}

static void roll_free(struct roll *roll)
{
    roll->reader->release(roll->state);
    event_free(roll->turn);
    free(roll);
}

static void forget(struct client *client)
{
    roll_free(move_ptr(&client->state));
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
    struct error err;
    struct client *client = arg;
    struct roll *roll = client->state;
    if (!roll->reader->read_page(roll->state, &roll->position, &err))
        return client_refuse(client, &err);
    if (roll->position)
        return loop_after(roll->turn, 0);
    client->state = NULL; /* the answer may have its own use for these */
    client->forget = NULL;
    if (!roll->reader->answer(roll->state, client, &err))
        client_refuse(client, &err);
    roll_free(roll);
}

void roll_call(struct client *client, const struct roll_reader *reader, void *state)
{
    struct roll *roll = xnew(struct roll);
    *roll = (struct roll){ reader, state, .turn = loop_timer(client->node->loop, on_turn, client) };
    client->state = roll;
    client->forget = forget;
    on_turn(-1, 0, client);
}
