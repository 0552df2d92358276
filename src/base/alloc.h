/* Allocation that cannot fail. Every input is bounded, so running out of memory ends the process,
 * and with it whatever the process was guarding. */
#pragma once

#include "base/scope.h"

#define allocates __attribute__((returns_nonnull)) must_check

allocates void *xcalloc(size_t count, size_t size);
allocates void *xreallocarray(void *old, size_t count, size_t size);
allocates char *xstrdup(const char *text);
allocates char *xstrndup(const char *text, size_t len);
allocates printf_like(1) char *xasprintf(const char *format, ...);

#define xnew(type) ((type *)xcalloc(1, sizeof(type)))
