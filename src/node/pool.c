#include "node/pool.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/helper.h"
#include "base/reserve.h"
#include "base/wire.h"
#include "supervisor/protocol.h"

/* Two are like the last sandbox, so that one is ready while the other is being replaced. The third
 * suits nearly any. */
enum {
    GENERAL_SPARE = 2,
    SPARES,
};

struct spare {
    struct place *place; /* NULL for none */
    int supervisor;
};

struct pool {
    const struct driver *driver;
    struct wire template;
    bool expects_tls, template_has_tls;
    bool inherited_reserve;
    struct layout *expected;
    struct place *taken; /* until its objects have been named */
    struct spare spares[SPARES];
};

static void share_reserve(struct pool *pool)
{
    int reserve = reserve_share();
    if (reserve >= 0)
        wire_queue(&pool->template, TEMPLATE_RESERVE, NO_BODY, &reserve, 1);
}

void pool_inherit_reserve(struct pool *pool, int fd)
{
    if (fd < 0 || pool->inherited_reserve)
        return close_fd(&fd);
    pool->inherited_reserve = true;
    reserve_adopt(fd);
    share_reserve(pool);
    pool_empty(pool); /* any spare has the one before */
}

static bool ensure_template(struct pool *pool, struct error *err)
{
    bool fresh, running = helper_ensure_template(&pool->template, "cordon-supervisor", &fresh, err);
    pool->template_has_tls &= !fresh;
    if (running && fresh)
        share_reserve(pool);
    return running;
}

struct pool *pool_new(const struct driver *driver, struct error *err)
{
    scoped_free struct pool *pool = xnew(struct pool);
    pool->driver = driver;
    pool->template.fd = -1;
    return ensure_template(pool, err) ? move_ptr(&pool) : NULL;
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){ .fd = fd }, 1, 0) != 0;
}

static void discard(const struct pool *pool, struct spare *spare)
{
    if (spare->place) {
        pool->driver->place_free(move_ptr(&spare->place));
        close_fd(&spare->supervisor);
    }
}

int pool_supervise(struct pool *pool, struct place *place, struct error *err)
{
    int pair[2];
    scoped_fd int link = move_fd(&place->link);
    scoped_fd int lifeline = move_fd(&place->lifeline);
    if (!ensure_template(pool, err))
        return -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0) {
        error_set_errno(err, "node_failed", "cannot make a socket pair");
        return -1;
    }
    int fds[FORK_FDS] = {
        [FORK_NODE] = pair[0],
        [FORK_INIT] = move_fd(&link),
        [FORK_LIFELINE] = move_fd(&lifeline),
    };
    if (pool->expects_tls && !pool->template_has_tls)
        wire_queue(&pool->template, TEMPLATE_PREPARE_TLS, NO_BODY, NULL, 0);
    pool->template_has_tls = pool->expects_tls;
    wire_queue(&pool->template, TEMPLATE_FORK, NO_BODY, fds, FORK_FDS);
    wire_drain(&pool->template);
    return pair[1];
}

static bool make_spare(struct pool *pool, const struct layout *like, bool common, struct spare *ret,
                       struct error *err)
{
    struct place *place = pool->driver->prepare(like, common, err);
    int supervisor = place ? pool_supervise(pool, place, err) : -1;
    if (supervisor < 0) {
        pool->driver->place_free(place);
        return false;
    }
    *ret = (struct spare){ place, supervisor };
    return true;
}

/* They are in order of how much they have, and of a pair the older has had time to finish. */
static struct spare take_first_fit(struct pool *pool, const struct layout *layout)
{
    for (struct spare *spare = pool->spares; spare < pool->spares + SPARES; spare++) {
        if (spare->place &&
            (has_hung_up(spare->supervisor) || !pool->driver->fits(spare->place, layout)))
            discard(pool, spare);
        if (!spare->place)
            continue;
        struct spare taken = { move_ptr(&spare->place), spare->supervisor };
        if (spare == &pool->spares[0])
            *spare = (struct spare){ move_ptr(&spare[1].place), spare[1].supervisor };
        return taken;
    }
    return (struct spare){ NULL, -1 };
}

int pool_take(struct pool *pool, const struct layout *layout, struct error *err)
{
    struct spare spare = take_first_fit(pool, layout);
    if (!spare.place && !make_spare(pool, layout, false, &spare, err))
        return -1;
    if (!pool->driver->attach(spare.place, layout, err)) {
        discard(pool, &spare);
        return -1;
    }
    pool->driver->place_free(pool->taken);
    pool->taken = spare.place;
    return spare.supervisor;
}

json_t *pool_name_taken(struct pool *pool)
{
    json_t *objects = pool->taken ? pool->driver->name_objects(pool->taken) : NULL;
    pool->driver->place_free(move_ptr(&pool->taken));
    return objects;
}

void pool_expect(struct pool *pool, struct layout *layout)
{
    pool->driver->layout_free(pool->expected);
    pool->expected = layout;
}

void pool_expect_tls(struct pool *pool)
{
    pool->expects_tls = true;
}

bool pool_refill(struct pool *pool)
{
    struct error unheard; /* the next launch will meet the same, and say so */
    for (size_t i = 0; pool->expected && i < SPARES; i++)
        if (!pool->spares[i].place)
            return make_spare(pool, pool->expected, i == GENERAL_SPARE, &pool->spares[i], &unheard);
    return false;
}

void pool_empty(struct pool *pool)
{
    pool_expect(pool, NULL);
    for (size_t i = 0; i < SPARES; i++)
        discard(pool, &pool->spares[i]);
}
