/* Podman or Docker, by way of its command. */
#pragma once

#include "base/json.h"

enum engine_kind {
    ENGINE_PODMAN,
    ENGINE_DOCKER,
};

struct engine {
    enum engine_kind kind;
    char *program;
    char *version; /* once it is examined */
};

#define scoped_engine scoped(engine_free) struct engine

void engine_free(struct engine *engine);
const char *engine_name(const struct engine *engine);

/* By the last component of `program`. False if that is neither's. */
must_check bool engine_identify(const char *program, struct engine *ret);

/* The one that `wanted` names, by name or path; for NULL, the first that is installed. It is not
 * run: that takes long, and has Podman make its storage for someone who only asked `doctor`. */
must_check bool engine_find(const char *wanted, struct engine *ret, struct error *err);

/* Whether it can run a sandbox for this user. A good answer from Podman is kept in `directory`
 * until engine_forget. */
must_check bool engine_examine(struct engine *engine, const char *directory, struct error *err);
void engine_forget(const char *directory);

struct engine_call {
    const char *purpose; /* completes "cannot" */
    const char *const *args;
    const int *input, *output; /* NULL for none, and for `ret_text` */
    struct buf *ret_text;      /* what it printed */
    int *ret_complaints;       /* its standard error, which a container may go on writing to */
};

#define ARGS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* Waits for the command. If that fails, the error has its last words. */
must_check bool engine_run(const struct engine *engine, const struct engine_call *call,
                           struct error *err);

/* Does not wait. Gives a pidfd, or -1. */
must_check int engine_start(const struct engine *engine, const char *const *args,
                            const int stdio[static 3], struct error *err);
