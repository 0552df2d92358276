/* What is known of one setup command in one working tree and image. The node makes the file and
 * reads it. A supervisor writes it, and holds its lock for as long as the command runs.
 *
 * It is a block of JSON, padded with spaces and replaced by a single write, and then the output:
 *
 *     version
 *     attempts   since the last success, that one included
 *     outcome    running, succeeded or failed
 *     code       the exit status
 *     done       the scopes in which it has succeeded: see node/setup.c
 */
#pragma once

#include "base/json.h"

enum {
    SETUP_MAX_ATTEMPTS = 3,
    SETUP_KEPT_OUTPUT = 64 << 10,
    SETUP_MAX_SCOPES = 128,
    SETUP_SCOPE_LEN = 16,
};

/* An empty file has no attempts. `output` may be NULL. */
must_check json_t *setup_state_read(int fd, struct buf *output, struct error *err);

/* These fail with errno. */
must_check bool setup_state_write(int fd, const json_t *state, struct cursor output);
must_check bool setup_state_lock(int fd); /* until it is closed; EAGAIN if another has it */

bool setup_state_is_locked(int fd);
