#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void reset(struct error *err, const char *code, const char *format, va_list args)
{
    struct error fresh = { 0 }; /* the arguments may point into *err */
    snprintf(fresh.code, sizeof fresh.code, "%s", code);
    vsnprintf(fresh.message, sizeof fresh.message, format, args);
    *err = fresh;
}

void error_set(struct error *err, const char *code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    reset(err, code, format, args);
    va_end(args);
}

void error_set_errno(struct error *err, const char *code, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    reset(err, code, format, args);
    va_end(args);
    size_t used = strlen(err->message);
    snprintf(err->message + used, sizeof err->message - used, ": %s", strerror(cause));
    errno = cause;
}

void error_set_hint(struct error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->hint, sizeof err->hint, format, args);
    va_end(args);
}

void error_set_position(struct error *err, const char *file, unsigned line, unsigned column)
{
    snprintf(err->file, sizeof err->file, "%s", file);
    err->line = line;
    err->column = column;
}
