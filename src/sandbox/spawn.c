#include "sandbox/spawn.h"

#include "base/alloc.h"

void spawn_free(struct spawn *spawn)
{
    strv_free(&spawn->argv);
    strv_free(&spawn->env);
    free(move_ptr(&spawn->workdir));
}

bool spawn_has_terminal(const struct spawn_settings *settings)
{
    for (size_t i = 0; i < ARRAY_LEN(settings->streams); i++)
        if (settings->streams[i] == STDIO_TERMINAL)
            return true;
    return false;
}

void buf_put_spawn(struct buf *out, const struct spawn *spawn)
{
    buf_add(out, &spawn->settings, sizeof spawn->settings);
    buf_put_string(out, spawn->workdir);
    buf_put_strv(out, &spawn->argv);
    buf_put_strv(out, &spawn->env);
}

bool cursor_spawn(struct cursor *in, struct spawn *ret)
{
    const char *workdir;
    if (!cursor_copy(in, &ret->settings, sizeof ret->settings) || !cursor_string(in, &workdir))
        return false;
    ret->workdir = xstrdup(workdir);
    return cursor_strv(in, &ret->argv) && cursor_strv(in, &ret->env) &&
           ret->argv.len >= (ret->settings.task == SPAWN_UNPACK ? 2 : 1);
}

bool spawn_peek(struct cursor body, uint32_t *ret_id, struct spawn_settings *ret)
{
    const char *digest;
    return cursor_u32(&body, ret_id) && cursor_string(&body, &digest) &&
           cursor_copy(&body, ret, sizeof *ret);
}
