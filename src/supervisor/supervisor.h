/* A supervisor enforces one sandbox's policy from outside the wall, and carries its streams. It
 * needs no node once it has been told what to run. When it dies, its sandbox dies. */
#pragma once

#include <sys/queue.h>

#include "base/link.h"
#include "credential/keyring.h"
#include "proxy/egress.h"
#include "proxy/publish.h"
#include "sandbox/spawn.h"
#include "supervisor/output_log.h"
#include "supervisor/pins.h"
#include "supervisor/protocol.h"
#include "tls/tls.h"

struct supervisor {
    struct event_base *loop;
    struct link *node; /* NULL while no node is connected */
    struct link *init; /* NULL once the sandbox is gone */
    int lifeline;
    int dns_udp, dns_tcp; /* from init, until there is a policy to answer by */
    bool trust_provided, trust_in_flight;
    struct tls *tls;    /* NULL unless the sandbox terminates something */
    char *roots_inside; /* the extra ones in init's files, for writing those again */

    /* From SUPERVISOR_LOAD on */
    char *name, *spiffe_id;
    struct policy *policy; /* NULL if it could not be loaded */
    char *policy_text;     /* what was hashed */
    unsigned revision;
    int end_file;
    char first_digest[DIGEST_SIZE]; /* which init was built for */
    uint8_t proof[PROOF_SIZE];      /* see door.c */
    bool held, frozen;              /* as the node last asked, and as init last confirmed */
    json_t *settings;
    struct keyring *keyring; /* NULL without providers */
    struct audit *audit;
    struct egress *egress;
    struct publish *publish;
    struct services *services;   /* network.c's own; NULL while it neither serves nor calls */
    struct verifier *verifier;   /* of callers from outside; NULL until SUPERVISOR_IDENTITY */
    struct approvals *approvals; /* approvals.c's own; NULL until something is asked */
    struct commands *commands;   /* commands.c's own; NULL without command rules */
    struct inside *inside;       /* inside.c's own */
    struct hook_watch *hook;     /* hook.c's own; NULL until an agent's hook matters */
    struct vigil *vigil;         /* vigil.c's own; NULL without a file to watch */
    struct setup *setup;         /* setup.c's own; NULL unless the workload waits for it */
    struct pins pins;
    char *program_fault; /* why the next INIT_CONNECT is to be refused, or NULL */
    struct output_log log;

    struct strv env; /* the workload's, which each `exec` starts from */
    LIST_HEAD(, session) sessions;
    uint32_t last_process;

    struct error failure;   /* why the sandbox cannot run; empty code if it can */
    char *end_reason;       /* decided when something sets out to end it */
    struct event *deadline; /* the wall time, and then each stage of stopping */
    bool condemned;         /* the end is for `failure`, though the workload ran */
    bool killing, ended;
    int64_t linger_until;
};

/* Does not return. */
void supervisor_run(int fds[FORK_FDS]);

/* Asks the workload to end, and makes it after the grace. */
void supervisor_stop(struct supervisor *sup, const char *reason, uint32_t grace_ms);

/* Kills the workload for a fault, which is also written to the audit log as a finding. */
void supervisor_condemn(struct supervisor *sup, const char *reason, const struct error *why);

/* The sandbox cannot run, or can run no longer. */
void supervisor_fail(struct supervisor *sup, const struct error *err);

/* No process is left. `err` is NULL if the workload ran. */
void supervisor_end(struct supervisor *sup, uint32_t code, const struct error *err);

/* Exits if the sandbox has ended and everything has been delivered. */
void supervisor_try_exit(struct supervisor *sup);

void supervisor_set_wall_time(struct supervisor *sup);

/* control.c: the link to the node */
void control_open(struct supervisor *sup, int fd);
void control_acknowledge(struct supervisor *sup);

/* Audits a process and has init start it. If it is true, the descriptors were taken over. */
must_check bool control_spawn(struct supervisor *sup, uint32_t id, const struct spawn *spawn,
                              int fds[SPAWN_MAX_FDS], struct error *err);
must_check json_t *control_status(const struct supervisor *sup); /* as in SUPERVISOR_LOADED */

/* door.c: takes over the control socket */
void door_open(struct supervisor *sup, int listener);

/* vigil.c: the policy's file, while no node watches it */
bool vigil_on_frame(struct supervisor *sup, struct frame *frame);
void vigil_begin(struct supervisor *sup); /* the node has gone */
void vigil_drop(struct supervisor *sup);  /* the node is about to replace the file */

/* reload.c */
must_check struct policy *reload_read_policy(const char *text, const char *layers,
                                             struct error *err);
bool reload_on_frame(struct supervisor *sup, struct frame *frame);

/* network.c: the ways out and in. network_serve takes both the policy and init's sockets, which may
 * come in either order. */
must_check bool network_listen(struct supervisor *sup, struct error *err);
void network_serve(struct supervisor *sup);
void network_dialled(struct supervisor *sup, uint32_t id, int fd);
void network_stop_listening(struct supervisor *sup);
bool network_busy(const struct supervisor *sup);
bool network_on_peer(struct supervisor *sup, struct frame *frame);
bool network_on_opa(struct supervisor *sup, struct frame *frame);
bool network_on_loopback(struct supervisor *sup, struct frame *frame);
bool network_on_visitor(struct supervisor *sup, struct frame *frame);
void network_greet(struct supervisor *sup); /* a new node has proved itself */

/* A revision in two steps: the first may fail and changes nothing; the second follows the change of
 * `policy` and `revision`, and applies it to the audit log and to every open connection. */
must_check bool network_prepare(struct supervisor *sup, const struct policy *next,
                                struct error *err);
void network_revise(struct supervisor *sup);

/* approvals.c */
struct asks *approvals_asks(struct supervisor *sup);
void approvals_serve(struct supervisor *sup, int fd,
                     const struct actor *actor); /* cordon.internal */
bool approvals_on_frame(struct supervisor *sup, struct frame *frame);
void approvals_greet(struct supervisor *sup);  /* a new node has proved itself */
void approvals_revise(struct supervisor *sup); /* after network_revise */
void approvals_end(struct supervisor *sup);

/* commands.c. The first is whether the running sandbox can take `next`; it fails with
 * relaunch_required, and changes nothing. The second follows each policy that is loaded. */
must_check bool commands_prepare(const struct supervisor *sup, const struct policy *next,
                                 struct error *err);
must_check bool commands_load(struct supervisor *sup, struct error *err);

/* identity.c */
bool identity_on_frame(struct supervisor *sup, struct frame *frame);

/* inside.c: the link to init */
void inside_open(struct supervisor *sup, int fd);
void inside_trim(void *owner); /* once the trust files have been sent; `owner` is the supervisor */
void inside_watch_programs(const struct supervisor *sup);
void inside_tell(const struct supervisor *sup, uint16_t type, struct cursor body, int fd);

/* trust.c. Both make the authority and send init its files, unless that has been done: the first by
 * init's recipe, the second by the policy and settings. */
must_check bool trust_provide(struct supervisor *sup, const char *recipe, struct error *err);
must_check bool trust_load(struct supervisor *sup, struct error *err);

/* As commands_prepare. */
must_check bool trust_prepare(const struct supervisor *sup, const struct policy *next,
                              struct error *err);

/* confine.c */
must_check bool confine_supervisor(struct error *err);
