/* What init says and hears. It has one wire to its driver, which ends once the file system is
 * built, and one to its supervisor. The second also crosses a driver's stream, with a channel for
 * each descriptor, so its numbers are part of the format in bridge/packet.h. There,
 *
 *   - INIT_READY has no channel, and comes once, before anything about the network or the rules;
 *   - INIT_STARTED has exactly the pipes and the terminal that were asked for, and no peeking end;
 *   - INIT_EXITED closes the process's channels, so its last bytes and credit come first. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"
#include "base/strv.h"

/* cordon-init runs as a template (base/helper.h). A frame with these descriptors, and u32 user and
 * group inside and then outside, makes a sandbox. It dies when the lifeline's other end
 * is closed. */
enum init_fd {
    INIT_DRIVER,
    INIT_SUPERVISOR,
    INIT_LIFELINE,
    INIT_FDS,
};

enum {
    MAIN_PROCESS = 1,          /* its exit ends the sandbox */
    SETUP_PROCESS = INT32_MAX, /* its INIT_EXITED goes on: u32 whether the home was changed */
};

enum init_frame {
    /* From the driver */
    INIT_STEP = 1, /* struct step; its mount, if the driver made that itself */
    INIT_PREPARE,  /* u32 whether to watch execs. No more steps for now: get a process ready. */
    INIT_SEAL,     /* the same u32, string digest, struct guard: no more steps ever */
    INIT_CGROUP,   /* the cgroup.procs of a group for the workload */
    INIT_COUNTER,  /* u32 enum counter; the file of such a group that has it */

    /* To the driver */
    INIT_BORN, /* struct birth */

    /* From the supervisor */
    INIT_TRUST,        /* u32 length and bytes of: bundle, added, keystore; first, and then daily */
    INIT_WATCH,        /* a list of patterns: the programs to send INIT_PROGRAM for */
    INIT_SPAWN,        /* u32 id, string digest, struct spawn; its descriptors */
    INIT_SIGNAL,       /* u32 id, u32 signal, u32 whether for the group */
    INIT_KILL_ALL,     /* every process */
    INIT_VERDICT,      /* u32 id, u32 errno */
    INIT_DIAL,         /* u32 id, u32 port */
    INIT_LIST_PORTS,   /* answered by INIT_PORTS */
    INIT_FREEZE,       /* u32 id, u32 whether to freeze or to release */
    INIT_COMMANDS,     /* a list of the programs that command rules name */
    INIT_EXEC_VERDICT, /* u32 id, string: the line that refuses it, or empty */
    INIT_TAKE_TURNS,   /* u32 address, of the host that refreshes the login */

    /* To the supervisor */
    INIT_READY,       /* the resolver's UDP and TCP sockets */
    INIT_WANT_TRUST,  /* string recipe */
    INIT_FAILED,      /* error; init has gone */
    INIT_STARTED,     /* u32 id, u32 set of enum spawn_end; those descriptors, in order */
    INIT_NOT_STARTED, /* u32 id, u32 exit status, error */
    INIT_STOPPED,     /* u32 id */
    INIT_EXITED,      /* u32 id, u32 exit status; for MAIN_PROCESS, once no other is left */
    INIT_USAGE,       /* struct usage, just before that last one */
    INIT_FROZEN,      /* u32 id */
    INIT_PROGRAM, /* string path; the file that runs as that, in the next INIT_CONNECT's actor */
    INIT_CONNECT, /* u32 id, 16 bytes address, u32 port, u32 blocking, actor */
    INIT_JOINED,  /* u32 id; the connection, unless the caller has gone */
    INIT_DIALLED, /* u32 id; the connection, unless nothing listens */
    INIT_PORTS,   /* u32 port, any number of times */
    INIT_REFUSED, /* actor, then strings: operation, path, rule, detail */
    /* u32 id, actor, u32 start time, strings: why init has refused it or empty, program, working
     * directory; argv; string name and u32 first of each alias */
    INIT_EXEC,
    INIT_EXEC_GONE, /* u32 id; it has died while it waited */

    /* Only with a bridge, in place of what the supervisor would do with a descriptor */
    INIT_RESIZE,   /* from the supervisor: u32 id, u32 rows, u32 columns */
    INIT_TERMINAL, /* u32 id, struct terminal_modes, u32 whether it asks; before INIT_STARTED too */
    INIT_PINNED,   /* u32 enum pin_check, string path: for INIT_PROGRAM */
    INIT_REST,     /* u32 id, u32 enum spawn_end, its last bytes; the writing end, to close */
};
/* An actor is u32 pid and a list of programs: its own, and then its ancestors'. Signals, errnos,
 * resource limits and terminal modes have Linux's numbers. An IPv4 address in 16 bytes is mapped.
 * INIT_TERMINAL comes again on each change, but a process asks for keys only once. */

/* How often a limit was hit. */
enum counter {
    COUNTER_OOM_KILLS,
    COUNTER_REFUSED_FORKS,
    COUNTER_COUNT,
};

/* These two travel as they are in memory, so little-endian. */
struct birth {
    uint64_t pid, started;    /* init's, on the host: see sandbox/procfs.h */
    uint64_t mount_namespace; /* its id; 0 before Linux 6.11 */
};

struct usage {
    uint64_t user_ms, system_ms, peak_bytes;
    uint64_t counters[COUNTER_COUNT];
};

enum exit_status {
    EXIT_WALL_TIME = 124,
    EXIT_CORDON = 125,
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNAL = 128,
};

void buf_put_error(struct buf *out, const struct error *err);
must_check bool cursor_error(struct cursor *in, struct error *ret);

/* A body that is only numbers: NUMBERS(id, status). */
#define NUMBERS(...)                                                                               \
    numbers_to_body((uint32_t[]){ __VA_ARGS__ }, ARRAY_LEN(((uint32_t[]){ __VA_ARGS__ })))
struct cursor numbers_to_body(uint32_t *numbers, size_t count);
