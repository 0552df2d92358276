/* What holds of every command pattern, for the unit test and the fuzzer. */
#pragma once

#include "policy/command.h"

/* A deny matches whatever an allow does, init passes over nothing that a deny matches, and the
 * canonical spelling means the same. */
static inline bool pattern_is_sound(const struct command_pattern *pattern,
                                    const struct command *command)
{
    struct error err;
    bool exact = command_pattern_matches(pattern, command, COMMAND_EXACTLY);
    bool loose = command_pattern_matches(pattern, command, COMMAND_LOOSELY);
    struct command_pattern *again = command_pattern_parse(command_pattern_text(pattern), &err);
    bool same = again && strcmp(command_pattern_text(again), command_pattern_text(pattern)) == 0 &&
                command_pattern_matches(again, command, COMMAND_EXACTLY) == exact &&
                command_pattern_matches(again, command, COMMAND_LOOSELY) == loose;
    command_pattern_free(again);
    return same && (loose || !exact) &&
           (!loose || command_may_be(command, command_pattern_program(pattern)));
}
