/* The server's side of MCP on stdio, in every revision up to 2026-07-28: bytes in, bytes out, and
 * tool calls handed to an owner. It does no I/O. */
#pragma once

#include <sys/queue.h>

#include "base/json.h"

enum {
    DIALOGUE_MAX_MESSAGE = 4 << 20,
    DIALOGUE_MAX_BATCH = 64,
    DIALOGUE_MAX_CALLS = 32, /* at once, with the cancelled ones that have yet to end */
};

struct tool_call {
    LIST_ENTRY(tool_call) entry;
    json_t *id;
    const char *revision;
    struct reply *reply; /* NULL once it is cancelled */
    void *work;          /* the owner's */
};

struct dialogue {
    const char *instructions;

    /* The arguments fit the tool's schema. After a start, cancelled or not, the owner must call
     * dialogue_finish, though not from within either of these. */
    bool (*start)(struct tool_call *call, const char *tool, const json_t *arguments,
                  struct error *err);
    void (*cancel)(struct tool_call *call);

    struct buf out; /* whole lines, for the owner to send and consume */
    LIST_HEAD(, tool_call) calls;
    size_t call_count;

    struct buf line;
    bool overlong;
    const char *agreed; /* the revision that `initialize` chose */
};

void dialogue_hear(struct dialogue *dialogue, struct cursor bytes);

/* Frees the call. `outcome` is an object, and a failure if it has the member `error`. */
void dialogue_finish(struct dialogue *dialogue, struct tool_call *call, const json_t *outcome);

/* The calls must have been finished. */
void dialogue_free(struct dialogue *dialogue);

must_check json_t *outcome_of_error(const struct error *err);
