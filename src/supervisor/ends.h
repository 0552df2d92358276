/* The supervisor's ends of one process's pipes and terminal. They know nothing of clients. */
#pragma once

#include "base/loop.h"
#include "base/stream.h"
#include "sandbox/spawn.h"
#include "sandbox/terminal.h"

/* None of these may close the ends. */
struct ends_handlers {
    void (*output)(void *owner, enum stream_frame type, struct cursor bytes);
    bool (*is_full)(void *owner);       /* then the process waits, as it would for a slow reader */
    void (*input_written)(void *owner); /* all that there was */
    void (*keys_wanted)(void *owner);
};

struct output {
    struct ends *ends;
    enum spawn_end end;
    enum stream_frame type;
    struct event *readable;
};

struct ends {
    struct event_base *loop;
    const struct ends_handlers *handlers;
    void *owner;
    int fds[END_COUNT];

    struct output outputs[3];
    bool paused;

    struct buf input; /* not yet written */
    bool input_is_terminal, input_ended;
    struct event *input_writable;

    struct event *prompt_check; /* until the process has asked for keys */
    bool terminal_is_far;       /* beyond a bridge, which reports its modes */
    struct terminal_modes far_modes;
};

/* They hold no descriptor yet, and must not move. Input waits for ends_open and ends_pass_input. */
void ends_init(struct ends *ends, struct event_base *loop, bool input_is_terminal,
               const struct ends_handlers *handlers, void *owner);

/* Takes over the descriptors. `present` and `fds` are as in INIT_STARTED. */
void ends_open(struct ends *ends, uint32_t present, int *fds);

/* Only once they have been drained. */
void ends_close(struct ends *ends);

/* Before ends_open, another pipe can stand for standard error. The first takes it over. */
void ends_begin_prelude(struct ends *ends, int output);
void ends_end_prelude(struct ends *ends);

/* Call it when the answer of is_full may have changed. */
void ends_apply_back_pressure(struct ends *ends);

void ends_read_terminal(struct ends *ends); /* now, without waiting for the loop */
void ends_close_output(struct ends *ends, enum spawn_end end);

/* Reads an output to its last, and closes it. `rest` is what a bridge could not get into it. */
void ends_drain_output(struct ends *ends, enum spawn_end end, struct cursor rest);
void ends_drain(struct ends *ends);

/* The owner bounds what it adds. */
void ends_add_input(struct ends *ends, struct cursor bytes);
void ends_pass_input(struct ends *ends);
void ends_end_input(struct ends *ends);   /* after what was added; ^D on a terminal */
void ends_close_input(struct ends *ends); /* at once */
size_t ends_unread_input(const struct ends *ends);

/* Like any terminal, it drops the keys that it has no room for. */
void ends_type(const struct ends *ends, struct cursor keys);
must_check bool ends_read_modes(const struct ends *ends, struct terminal_modes *ret);
