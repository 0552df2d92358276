/* Forwarding the user's SSH agent, through a relay process that lasts as long as the sandbox.
 *
 * The agent's own socket is not shared, for two reasons. OpenSSH's agent serves only its own user
 * and root, and root's workload is neither. And a client can have it load a library, or drop its
 * keys; the relay passes on only what signing in takes. */
#pragma once

#include "policy/policy.h"

#define SSH_RELAY_ARGUMENT "--ssh-agent-relay" /* to cordond */

struct ssh_forwarding {
    char *path;   /* of the socket to put into the sandbox */
    int listener; /* on it */
    int agent;    /* the user's socket, pinned */
};

/* `agent_path` is the caller's SSH_AUTH_SOCK, or NULL; a later `start` without one has the first
 * run's. `dir` is the sandbox's. */
must_check struct ssh_forwarding *ssh_forwarding_new(const char *agent_path, const char *dir,
                                                     const struct file_policy *files,
                                                     struct error *err);
void ssh_forwarding_free(struct ssh_forwarding *forwarding);

/* Takes over `end`, which turns readable when the sandbox is gone. */
must_check bool ssh_forwarding_start(const struct ssh_forwarding *forwarding, int end,
                                     struct error *err);

/* ssh_relay.c: the process. It is given the listener, the agent and `end`, in that order. */
int ssh_relay_main(void);
int ssh_relay_connect(int agent); /* to a pinned socket; -1 with errno */
