#include "record/setup_state.h"

#include <fcntl.h>

#include "base/wire.h"

enum {
    VERSION = 1,
    BLOCK = 4096,
};

json_t *setup_state_read(int fd, struct buf *output, struct error *err)
{
    char block[BLOCK];
    ssize_t len = pread(fd, block, sizeof block, 0);
    if (len == 0)
        return json_pack("{s:i, s:i, s:[]}", "version", VERSION, "attempts", 0, "done");
    scoped_json json_t *state =
        len == BLOCK ? json_parse((struct cursor){ block, BLOCK }, err) : NULL;
    if (json_get_integer(state, "version") != VERSION ||
        !json_is_array(json_object_get(state, "done"))) {
        error_set(err, "state_unusable", "the record of setup is damaged, or from a later Cordon");
        error_set_hint(err, "run `cordon setup reset`");
        return NULL;
    }
    len = output ? pread(fd, buf_reserve(output, SETUP_KEPT_OUTPUT), SETUP_KEPT_OUTPUT, BLOCK) : 0;
    if (len > 0)
        buf_commit(output, (size_t)len);
    return move_ptr(&state);
}

bool setup_state_write(int fd, const json_t *state, struct cursor output)
{
    scoped_buf struct buf text = { 0 };
    json_write(&text, state);
    buf_printf(&text, "%*s\n", BLOCK - 1 - (int)text.len, "");
    errno = ENOSPC;
    if (pwrite(fd, text.data, BLOCK, 0) != BLOCK)
        return false;
    /* Output is a convenience: what a full disk refuses is left out. */
    (void)!ftruncate(fd, BLOCK);
    (void)!pwrite(fd, output.data ?: "", output.len, BLOCK);
    return true;
}

bool setup_state_lock(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) == 0;
}

bool setup_state_is_locked(int fd)
{
    struct flock lock = { .l_type = F_RDLCK };
    return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}
