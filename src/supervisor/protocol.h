/* What a supervisor and its node say to each other. */
#pragma once

#include "base/strv.h"

/* The node runs cordon-supervisor once, as a template (base/helper.h). So no supervisor is a copy
 * of the node, which knows about every sandbox. */
enum template_frame {
    TEMPLATE_FORK,        /* enum template_fd */
    TEMPLATE_PREPARE_TLS, /* once a sandbox has needed it; later supervisors share the work */
    TEMPLATE_RESERVE,     /* see base/reserve.h; every later supervisor has it */
};

enum template_fd {
    FORK_NODE,     /* a wire to the node */
    FORK_INIT,     /* a wire to init */
    FORK_LIFELINE, /* to hold for as long as the sandbox may live */
    FORK_FDS,
};

/* A supervisor outlives an upgrade, so frames are only ever added. One of protocol 1 knows those up
 * to SUPERVISOR_KEYRING, hangs up on any other, and takes whoever connects for the node. */
enum {
    SUPERVISOR_PROTOCOL = 2,
    PROOF_SIZE = 32,
};

enum supervisor_frame {
    /* From the node. A supervisor has no way to open a file, so it is given its own. */
    SUPERVISOR_LOAD = 1, /* strings: name, identity, settings, policy, layers; u32 revision; the
                            proof to expect; enum load_fd */
    SUPERVISOR_RUN,      /* u32 enum run_flag, notices, struct spawn; a client, then the spawn's */
    SUPERVISOR_ATTACH,   /* a client */
    SUPERVISOR_STOP,     /* u32 milliseconds of grace; may go on: string reason; and then: error */
    SUPERVISOR_LIST_PORTS,

    /* To the node. LOADED greets a node, and answers each change. `refused` is {revision, error}.
     * A greeting through the control socket brings the reserve (base/reserve.h). ENDED has `digest`
     * if one was loaded. */
    SUPERVISOR_LOADED, /* JSON {pid, name, digest, revision, provider_revision, held, refused} */
    SUPERVISOR_PORTS,  /* as INIT_PORTS */
    SUPERVISOR_ENDED,  /* JSON {reason, code, time, digest, revision, error, usage, audit} */

    /* From the node */
    SUPERVISOR_KEYRING,  /* see credential/keyring.h */
    SUPERVISOR_PROVE,    /* the proof: how a connection to the control socket must begin */
    SUPERVISOR_RELOAD,   /* u32 revision, strings: policy, layers; variables to drop, and to add */
    SUPERVISOR_HOLD,     /* u32 whether it is held */
    SUPERVISOR_PEER,     /* u32 whether it is the caller, strings: its name and identity; a wire */
    SUPERVISOR_IDENTITY, /* see supervisor/identity.c */
    SUPERVISOR_AUDIT,    /* JSON: a note for audit_note */

    /* Either way */
    SUPERVISOR_APPROVAL, /* see supervisor/approvals.c */
    SUPERVISOR_OPA,      /* asks for a connection to OPA's socket; brings one, or none */

    /* From the node, just before the first SUPERVISOR_RUN. The scopes are node/setup.c's. */
    SUPERVISOR_SETUP, /* JSON {sees: [SCOPE], scope, scope_with_home}; record/setup_state.h */

    /* From the node */
    SUPERVISOR_VIGIL, /* string: the digest that the file has; policy.json, to read */

    /* From a station (fleet/protocol.h), first of all: loopback is to mean the node's host. Then to
     * it, for each connection there: 16 bytes of address, u32 port; the socket's other end. */
    SUPERVISOR_LOOPBACK,
    SUPERVISOR_VISITOR, /* from a station: u32 a published port of the node's host; a connection */
};

enum load_fd {
    LOAD_AUDIT,
    LOAD_OUTPUT,
    LOAD_END,          /* gets what SUPERVISOR_ENDED says, if no node is there to hear it */
    LOAD_CONTROL,      /* listens for the next node */
    LOAD_AUDIT_SECOND, /* see record/segments.h */
    LOAD_FDS,
};

/* The first SUPERVISOR_RUN starts the workload; later ones are `exec` and `cp`. */
enum run_flag {
    RUN_DETACH = 1 << 0,
    RUN_KEEP_OUTPUT = 1 << 1, /* even while a client is there to take it */
};
