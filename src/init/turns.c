#include "init/turns.h"

#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "sandbox/lent.h"

#define TURN_FILE ".cordon-turn" /* last touched when a turn began */

enum {
    TURN_MS = 10000, /* after which a sandbox that has written nothing is passed over */
    STALE_MS = 2000, /* the longest that an agent takes from reading the login to connecting */
};

static uint32_t refresher;
static int64_t own_turn;

void turns_set_host(uint32_t address)
{
    refresher = address;
}

static int64_t written_ms(const struct stat *st)
{
    return st->st_mtim.tv_sec * 1000 + st->st_mtim.tv_nsec / 1000000;
}

/* Either way, so that a clock that was set back holds nobody up. */
static bool is_within(const struct stat *st, int64_t ms)
{
    return llabs(clock_ms(CLOCK_REALTIME) - written_ms(st)) < ms;
}

long turns_take(const struct call *call, const struct in6_addr *to)
{
    if (!refresher || !IN6_IS_ADDR_V4MAPPED(to) || ntohl(to->s6_addr32[3]) != refresher)
        return 0;
    struct stat turn, login;
    scoped_fd int dir = open(LENT_LOGIN, O_PATH | O_DIRECTORY | O_CLOEXEC);
    scoped_fd int fd =
        dir < 0 ? -1 : openat(dir, TURN_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0 || call->init->guard.login_names.len == 0)
        return -ECONNREFUSED;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &turn) < 0)
        return errno == EWOULDBLOCK ? CALL_RETRY : -ECONNREFUSED;

    /* A file that no turn has marked was made just now. */
    bool anothers = (turn.st_mode & S_IXUSR) && written_ms(&turn) != own_turn;
    bool over = fstatat(dir, call->init->guard.login_names.items[0], &login, 0) == 0 &&
                written_ms(&login) >= written_ms(&turn);
    if (anothers && over && (call->tries > 0 || is_within(&login, STALE_MS)))
        return -ECONNREFUSED;
    if (anothers && !over && is_within(&turn, TURN_MS))
        return CALL_RETRY;

    if (fchmod(fd, S_IRWXU) < 0 || futimens(fd, NULL) < 0 || fstat(fd, &turn) < 0)
        return -ECONNREFUSED;
    own_turn = written_ms(&turn);
    return 0;
}
