/* A stream of events. However it is cut, the same comes out. Unedited, that is a start of what went
 * in; edited, it holds the same events with the new data. */
#include "base/wire.h"
#include "inbound/sse.h"

struct run {
    bool edits;
    struct buf out, events;
};

static void run_free(struct run *run)
{
    buf_free(&run->out);
    buf_free(&run->events);
}

static bool note(void *owner, struct cursor type, struct cursor data, struct buf *changed,
                 struct error *err)
{
    struct run *run = owner;
    if (run->edits && data.len % 2) {
        buf_add(changed, data.data, data.len);
        buf_add_text(changed, "\n more");
        data = buf_view(changed);
    }
    buf_add(&run->events, type.data, type.len);
    buf_put_u32(&run->events, (uint32_t)data.len);
    buf_add(&run->events, data.data, data.len);
    return true;
}

static void feed(struct run *run, struct cursor in, size_t step)
{
    scoped(sse_free) struct sse stream = { note, run, SIZE_MAX };
    struct error err;
    for (struct cursor part; in.len > 0;)
        if (!cursor_slice(&in, in.len < step ? in.len : step, &part) ||
            !sse_feed(&stream, part, &run->out, &err))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor in = { (const char *)data, size };
    for (int edits = 0; edits < 2; edits++) {
        scoped(run_free) struct run whole = { edits };
        scoped(run_free) struct run cut = { edits };
        scoped(run_free) struct run again = { 0 };
        feed(&whole, in, SIZE_MAX);
        feed(&cut, in, 1 + size % 3);
        feed(&again, buf_view(&whole.out), SIZE_MAX);
        if (!cursor_equal(buf_view(&whole.out), buf_view(&cut.out)) ||
            !cursor_equal(buf_view(&whole.events), buf_view(&again.events)))
            abort();
        if (!edits &&
            (whole.out.len > size ||
             !cursor_equal(buf_view(&whole.out), (struct cursor){ in.data, whole.out.len })))
            abort();
    }
    return 0;
}
