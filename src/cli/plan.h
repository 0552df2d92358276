/* How each of the caller's standard streams reaches the process in the sandbox. */
#pragma once

#include "base/json.h"

enum input_kind {
    INPUT_PASSED,   /* a pipe, which the process reads itself */
    INPUT_FILE,     /* never blocks; relayed, and what the process did not read is put back */
    INPUT_STREAM,   /* relayed */
    INPUT_TERMINAL, /* relayed while it is our turn to read */
};

struct plan {
    int in, out, err;
    enum input_kind input;
    int terminal; /* one of the three, or -1 */
    bool out_is_terminal;
    bool err_is_terminal;
    bool err_is_out;  /* one file that is not a terminal */
    bool interactive; /* the terminal is ours alone, so it can be raw */
};

struct plan plan_standard_streams(void);

/* `stdio` of a request. */
must_check json_t *plan_describe(const struct plan *plan);
must_check json_t *plan_describe_detached(bool with_terminal);
