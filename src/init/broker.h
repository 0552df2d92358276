/* Takes the workload's reported system calls to their handlers, and keeps those that must wait. */
#pragma once

#include "init/call.h"

/* One for each process that the supervisor started, shared by all of its descendants. */
struct listener {
    LIST_ENTRY(listener) entry;
    int fd;
};

/* Appends the filter rules that report the calls which have a handler. */
void broker_add_rules(const struct init *init, struct buf *program, bool fence_datagrams);

/* Takes over `fd`. */
void broker_listen(struct init *init, int fd);
void broker_serve(struct init *init, const struct listener *listener);
void broker_forget(struct init *init, struct listener *listener);

void broker_verdict(struct init *init, uint32_t id, int error);

/* Retries the calls that are due. Gives the milliseconds until the next, or -1. */
int broker_retry(struct init *init);
