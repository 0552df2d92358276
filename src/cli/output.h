/* One of the caller's descriptors, and the process's output that it has not taken yet. */
#pragma once

#include "base/buf.h"
#include "base/cursor.h"

struct output {
    int fd; /* borrowed; -1 once its reader has left or it has failed */
    struct buf backlog;
    int failure; /* the errno with which output was lost, other than by a reader's leaving */
};

/* Both write what the descriptor takes now and keep the rest. */
void output_add(struct output *output, struct cursor bytes);
void output_flush(struct output *output);

/* Writes all that is left, unless the reader takes nothing for `patience_ms` (-1: for ever). */
void output_drain(struct output *output, int patience_ms);

void output_abandon(struct output *output);
