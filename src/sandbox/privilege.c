#include "sandbox/privilege.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

bool privilege_become(uint32_t user, uint32_t group, bool clear_groups)
{
    return (!clear_groups || setgroups(0, NULL) == 0) && setresgid(group, group, group) == 0 &&
           setresuid(user, user, user) == 0;
}

bool privilege_drop_bounds(void)
{
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability) == 0)
        capability++;
    return errno == EINVAL && capability > 0;
}

bool privilege_keep_only(uint32_t capabilities)
{
    struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        { .effective = capabilities, .permitted = capabilities },
    };
    return syscall(SYS_capset, &header, sets) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

void privilege_raise_limits(void)
{
    static const int resources[] = { RLIMIT_CPU,    RLIMIT_FSIZE, RLIMIT_DATA,
                                     RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_AS };
    for (size_t i = 0; i < ARRAY_LEN(resources); i++) {
        struct rlimit limit;
        if (getrlimit(resources[i], &limit) == 0) {
            limit.rlim_cur = limit.rlim_max;
            setrlimit(resources[i], &limit);
        }
    }
}
