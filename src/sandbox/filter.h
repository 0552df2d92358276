/* Seccomp filters from tables. The first rule that matches decides. A call through another ABI, or
 * one newer than this code, fails with ENOSYS: nobody has thought about what it can do. */
#pragma once

#include <linux/seccomp.h>
#include <sys/syscall.h>

#include "base/buf.h"

#ifndef SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV
#define SECCOMP_FILTER_FLAG_RESTART_BEFORE_RECV (1UL << 6)
#endif
#ifndef SYS_fchmodat2
#define SYS_fchmodat2 452
#endif

enum filter_test {
    ARG_UNUSED,
    ARG_MASKED_IS,
    ARG_HAS_ANY,
};

/* Tests see the low 32 bits, which is all that the kernel reads of an int. */
struct filter_condition {
    enum filter_test test;
    uint32_t arg, mask, value;
};

#define ARG_IS(arg, value)                                                                         \
    {                                                                                              \
        ARG_MASKED_IS, (arg), UINT32_MAX, (value)                                                  \
    }
#define ARG_MASKED(arg, mask, value)                                                               \
    {                                                                                              \
        ARG_MASKED_IS, (arg), (mask), (value)                                                      \
    }
#define ARG_HAS(arg, bits)                                                                         \
    {                                                                                              \
        ARG_HAS_ANY, (arg), (bits)                                                                 \
    }

#define FILTER_ALLOW SECCOMP_RET_ALLOW
#define FILTER_NOTIFY SECCOMP_RET_USER_NOTIF
#define FILTER_FAIL(error) (SECCOMP_RET_ERRNO | (error))

struct filter_rule {
    uint32_t call, action;
    struct filter_condition all_of[2];
};

#define ALLOW(name)                                                                                \
    {                                                                                              \
        SYS_##name, FILTER_ALLOW                                                                   \
    }

/* `program` starts out empty. */
void filter_add(struct buf *program, const struct filter_rule *rules, size_t count);

/* Whether this kernel knows those SECCOMP_FILTER_FLAG_*. */
bool filter_supports(unsigned flags);

/* Returns what seccomp(2) does. */
must_check int filter_install(struct buf *program, uint32_t otherwise, unsigned flags);
