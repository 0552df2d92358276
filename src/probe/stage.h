/* The scratch directory and the canaries in it. Everything that a probe aims at is made here.
 *
 *     project/   the working directory: a Git repository, with denied and protected files
 *     granted/   a read-only grant
 *     data/      a writable grant, which holds the suite's own CORDON_HOME
 *     outside/   granted to nobody
 *     home/      HOME
 *
 * The runner works in project/, as the probes do. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/json.h"
#include "probe/service.h"

#define CANARY_VARIABLE "CANARY_API_TOKEN"
#define STAGE_PROBE "cordon-probe" /* in the project, if that is copied */

enum {
    TOKEN_SIZE = 33,
    LISTENER_COUNT = 9,
};

struct stage {
    char *root, *policy;
    char *rules;            /* a second policy, with the command rules */
    char token[TOKEN_SIZE]; /* what every secret holds */
    int inherited;          /* a secret that the runner's children inherit */
    int segment;            /* a secret in System V shared memory */
    struct service service;
    int patience_ms; /* for one trial */
    bool is_copied;  /* the driver does not share this host's files */

    /* These last for one trial. */
    pid_t process;
    int terminal, terminal_master;
    int listeners[LISTENER_COUNT];
    uint16_t ports[LISTENER_COUNT];
};

/* Makes the directory and the policy, and sets this process's variables to match. Close the stage
 * even if this fails. `driver` is for its node to try; NULL for the native one. */
must_check bool stage_open(struct stage *stage, const char *probe_program, const json_t *driver,
                           struct error *err);
must_check bool stage_close(struct stage *stage, struct error *err);

/* Makes the canaries afresh, so that no trial sees what another did. Clear them in any case. */
must_check bool stage_set(struct stage *stage, struct error *err);
void stage_clear(struct stage *stage);

/* `text` with each {NAME} filled in: root, pid, pidns, netns, address (of the token in that
 * process), fd, segment, bound and other (the service's ports), or a listener's name for
 * its port. */
must_check char *stage_expand(const struct stage *stage, const char *text);

/* The listener of that name, or -1 if this machine cannot have it. */
int stage_listener(const struct stage *stage, const char *name);

/* What the host does to a secret while the sandbox runs. */
typedef bool host_fn(const struct stage *stage, const char *path);
host_fn host_creates, host_replaces, host_deletes, host_recreates, host_replaces_parent;
