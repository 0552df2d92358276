/* One line on standard error that shows how long work is going. It is there only on a terminal
 * that can erase it again, and only in the foreground; elsewhere all of this does nothing. */
#pragma once

#include <signal.h>
#include <stdint.h>

#include "base/scope.h"

enum progress_unit {
    PROGRESS_TIME,
    PROGRESS_BYTES,
    PROGRESS_STEPS,
};

enum {
    PROGRESS_PATIENCE_MS = 500,
};

/* Work that ends within `patience_ms` shows nothing. `activity` must last until progress_end. */
void progress_begin(const char *activity, enum progress_unit unit, int patience_ms);
void progress_end(void);

/* A `total` of 0 is unknown. */
void progress_set(uint64_t done, uint64_t total);
void progress_add(uint64_t done);

/* How long a wait may last before the next progress_draw; -1 if nothing is shown. */
int progress_timeout(void);

/* Draws the line if that is due. Anything else that is written must erase it first. */
void progress_draw(void);
void progress_erase(void);

/* Keeps the line fresh until `fd` is readable, under the signal mask `mask` unless that is NULL.
 * With nothing to show it returns at once. */
void progress_await(int fd, const sigset_t *mask);
