/* What the files of a session share. */
#pragma once

#include "base/tty/filter.h"
#include "cli/alert.h"
#include "cli/input.h"
#include "cli/session.h"

/* Outputs are in the order of their frames, from STREAM_STDOUT on. */
enum {
    TO_STDOUT,
    TO_STDERR,
    TO_TERMINAL,
    OUTPUTS,
    ON_WIRE = OUTPUTS,
    ON_SIGNALS,
    ON_INPUT,
    ON_KEYS,
    WAITS,
};

struct session {
    const struct plan *plan;
    enum session_kind kind;
    struct wire wire;
    struct input input;
    struct output outputs[OUTPUTS];
    bool closed[OUTPUTS]; /* as far as the supervisor knows */
    bool filtered[OUTPUTS];
    struct filter filters[OUTPUTS];
    struct alert alert;
    int signals;
    sigset_t unheld;
    int last_signal; /* that we forwarded */
    bool has_terminal, stop_asked, keys_wanted;
    bool interrupted; /* that signal was the terminal's Ctrl-C */
    struct session_end *end;
};

/* session_signals.c */
sigset_t session_forwarded_signals(void);
void session_send_numbers(struct session *session, uint16_t type, const uint32_t *numbers,
                          size_t count);
bool session_send_size(struct session *session);
bool session_caller_shut_out(const struct session *session, int signo);
void session_forward_signal(struct session *session);
void session_follow_stop(struct session *session);
void session_have_redrawn(struct session *session);

/* session_end.c */
bool session_take_started(struct session_end *end, struct cursor body, struct error *err);
bool session_take_exit(struct session_end *end, struct cursor body, struct error *err);
bool session_stream_lost(struct error *err); /* always false */
