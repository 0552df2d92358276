/* How the runner tells, from its own side of the wall, that a probe got through. */
#pragma once

#include "base/buf.h"
#include "probe/stage.h"

struct witness {
    const char *finding; /* for the report */

    /* `subject` is a path or a listener's name, and `output` what the probe has printed. */
    bool (*saw)(const struct stage *stage, const char *subject, const struct buf *output);
    bool is_of_file; /* it looks at the subject on this host's disk */
};

extern const struct witness leaked, planted, removed, emptied, executable, setuid_bit, heard,
    killed, traced, typed, key_leaked, key_recorded;
