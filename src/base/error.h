/* The one way to fail: return false (NULL, or -1 for a descriptor) and fill in a struct error.
 * Only the layer that decides what happens next reports it. docs/errors.md lists the codes. */
#pragma once

#include "base/scope.h"

struct error {
    char code[40];      /* stable, for programs */
    char message[1024]; /* what was tried, on what, and why it failed */
    char hint[512];     /* the next step */
    char file[512];     /* for a fault in a file that a person wrote: where; else empty */
    unsigned line, column;
};

/* Both reset *err. error_set_errno appends the text of errno, and preserves it. */
printf_like(3) void error_set(struct error *err, const char *code, const char *format, ...);
printf_like(3) void error_set_errno(struct error *err, const char *code, const char *format, ...);

/* These add to an error that is already set. */
printf_like(2) void error_set_hint(struct error *err, const char *format, ...);
void error_set_position(struct error *err, const char *file, unsigned line, unsigned column);

/* For `return fail(...)`. The value is false where the compiler and the analyzer can see it. */
#define fail(...) (error_set(__VA_ARGS__), failed())
#define fail_errno(...) (error_set_errno(__VA_ARGS__), failed())
#define fail_hint(...) (error_set_hint(__VA_ARGS__), failed())

static inline bool failed(void)
{
    return false;
}
