/* A process to start inside a sandbox. */
#pragma once

#include <sys/resource.h>

#include "base/strv.h"

enum spawn_task {
    SPAWN_COMMAND,
    SPAWN_PACK,   /* argv is a path, whose archive goes to standard output */
    SPAWN_UNPACK, /* argv is a path and a name; see archive_unpack */
};

enum spawn_stream {
    STDIO_PIPE,
    STDIO_TERMINAL,
    STDIO_PASSED, /* standard input only */
    STDIO_STDOUT, /* standard error only */
};

/* What the supervisor holds of a process's streams. */
enum spawn_end {
    END_INPUT,
    END_INPUT_PEEK, /* the process's own end, to see how much it left unread */
    END_STDOUT,
    END_STDERR,
    END_TERMINAL,
    END_TERMINAL_PEEK, /* the process's side, not blocking, to see whether it is being read */
    END_COUNT,
};

enum {
    SPAWN_RLIMITS = 16,
    SPAWN_CONTROL_CHARS = 32,
};

/* These travel as they are in memory. */
struct spawn_settings {
    uint32_t task;
    uint32_t streams[3];
    uint32_t umask;
    uint32_t gated; /* it is made ready, but runs only when its gate says so */
    struct rlimit rlimits[SPAWN_RLIMITS];
    uint32_t rows, columns;
    uint32_t has_modes, iflag, oflag, lflag;
    uint8_t control_chars[SPAWN_CONTROL_CHARS];
};

/* A request to start a process comes with its gate, if it has one, and then its standard input, if
 * that is passed. The gate is a pipe. It brings SPAWN_GO, or an error, or closes with nothing. */
#define SPAWN_GO "\n"
enum {
    SPAWN_MAX_FDS = 2,
};

struct spawn {
    struct spawn_settings settings;
    struct strv argv;
    struct strv env; /* NAME=VALUE; a later one replaces an earlier */
    char *workdir;
};

#define scoped_spawn scoped(spawn_free)

void spawn_free(struct spawn *spawn);
bool spawn_has_terminal(const struct spawn_settings *settings);

void buf_put_spawn(struct buf *out, const struct spawn *spawn);

/* `ret` starts out zeroed or with variables of its own, and needs spawn_free whatever happens. */
must_check bool cursor_spawn(struct cursor *in, struct spawn *ret);

/* The start of an INIT_SPAWN. */
must_check bool spawn_peek(struct cursor body, uint32_t *ret_id, struct spawn_settings *ret);
