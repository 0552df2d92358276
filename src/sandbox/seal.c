#include "sandbox/seal.h"

#include "sandbox/landlock.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"

bool seal_process(const char *who, uint32_t host_id, const struct filter_rule *allowed,
                  size_t count, struct error *err)
{
    if ((geteuid() == 0 && !privilege_become(host_id, host_id, true)) || !privilege_keep_only(0))
        return fail_errno(err, "sandbox_failed", "%s cannot give up its privileges", who);

    struct landlock rules;
    int abi = landlock_abi();
    if (abi < 0 || !landlock_begin(&rules, abi, true) || !landlock_enforce(&rules)) {
        remedy_for_landlock(err, errno);
        return false;
    }
    scoped_buf struct buf program = { 0 };
    filter_add(&program, allowed, count);
    if (filter_install(&program, FILTER_FAIL(EPERM), SECCOMP_FILTER_FLAG_SPEC_ALLOW) < 0) {
        remedy_for_seccomp(err, errno);
        return false;
    }
    return true;
}
