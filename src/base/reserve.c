#include "base/reserve.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum {
    RESERVE = 64 << 20,
    LEFT_TO_LOGS = RESERVE / 2,
    LOG_SHARE = RESERVE / 8,
    REFILL_STEP = 4 << 20, /* about a millisecond on tmpfs, which has to find the pages */
    SLICE = 512 << 10,
    FEW_WRITES = 256 << 10, /* a launch takes about 64 KiB, most of it in SQLite's log */
    STAT_BLOCK = 512,
};

static int reserve = -1;

/* Not its size: of two that cut it at once, the slower can leave a hole. */
static off_t held(void)
{
    struct stat st;
    return fstat(reserve, &st) == 0 ? MIN(st.st_size, st.st_blocks * STAT_BLOCK) : 0;
}

static bool cut_slice(off_t to_leave)
{
    off_t rest = held() - SLICE;
    return rest >= to_leave && ftruncate(reserve, rest) == 0;
}

/* Negative if it is not known. The blocks that a file system keeps for root do not count, even for
 * root's node: its supervisors are not root, and get nothing of a slice until those are repaid. */
static off_t room(void)
{
    struct statvfs disk;
    if (fstatvfs(reserve, &disk) < 0 || disk.f_blocks == 0)
        return -1;
    return (off_t)(disk.f_bavail * disk.f_frsize);
}

void reserve_open(const char *state_dir)
{
    reserve = open(state_dir, O_TMPFILE | O_EXCL | O_WRONLY | O_CLOEXEC, 0);
}

int reserve_share(void)
{
    return fcntl(reserve, F_DUPFD_CLOEXEC, 0);
}

bool reserve_refill(void)
{
    off_t has = held();
    return has < RESERVE && room() >= (RESERVE - has) + RESERVE &&
           fallocate(reserve, 0, 0, MIN(has + REFILL_STEP, RESERVE)) == 0 && held() > has;
}

bool reserve_make_room(void)
{
    off_t left = room();
    if (left < 0 || left >= FEW_WRITES)
        return false;
    if (cut_slice(LEFT_TO_LOGS))
        fsync(reserve); /* a journal frees blocks only when it commits */
    return true;
}

void reserve_adopt(int fd)
{
    close_fd(&reserve);
    reserve = fd;
}

/* A workload that is still writing may get some of the slice first. */
static bool claim(int log)
{
    off_t end = lseek(log, 0, SEEK_END);
    for (off_t len = SLICE; len >= SLICE / 16; len /= 2)
        if (fallocate(log, FALLOC_FL_KEEP_SIZE, end, len) == 0)
            return true;
    return false;
}

bool reserve_extend(int log)
{
    static off_t taken; /* since the reserve was last whole */
    if (errno != ENOSPC && errno != EDQUOT)
        return false;
    if (held() >= RESERVE)
        taken = 0;
    while (taken < LOG_SHARE && cut_slice(0)) {
        taken += SLICE;
        if (claim(log))
            return true;
    }
    return false;
}
