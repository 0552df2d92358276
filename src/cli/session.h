/* The client's end of a stream. It stands in for one process in a sandbox, so that to the caller's
 * shell, pipes and terminal it is that process.
 *
 * With standard input redirected, the process gets the terminal's keys only once it has shown
 * something and asks at /dev/tty. With no terminal, one that stops itself does not stop us. Output
 * that cannot be written turns status 0 into 125. If we are killed, a `run` has its input closed
 * and an `exec` gets SIGHUP. */
#pragma once

#include "cli/call.h"
#include "cli/plan.h"

struct session_end {
    int status;  /* to exit with */
    bool failed; /* Cordon has something to say: see the error */
    bool detached;
    bool interrupted;       /* Ctrl-C ended the process */
    bool job_unaware;       /* and a raw terminal kept that from the rest of our job */
    json_t *started, *exit; /* those frames, or NULL */
};

enum session_kind {
    SESSION_OWN,    /* the request's `stdio` describes our plan */
    SESSION_ATTACH, /* the process has its streams already, and we may leave it */
    SESSION_COPY,   /* as SESSION_OWN, and the bytes that pass are the caller's progress */
};

/* Makes the call, prints the notices and relays until the process ends. Signals stay blocked.
 * The caller's progress line ends when the sandbox first speaks, or with the copy. */
void session_run(struct call call, const struct plan *plan, enum session_kind kind,
                 struct session_end *ret, struct error *err);

/* Makes a call that has `detach`, prints the notices and waits only for the start. */
void session_start_detached(struct call call, struct session_end *ret, struct error *err);

/* If Ctrl-C ended the process, dies of it too. A shell reports 130 either way, but abandons a loop
 * or a script only for a command that was killed. */
void session_pass_on_interrupt(const struct session_end *end);

void session_end_free(struct session_end *end);
