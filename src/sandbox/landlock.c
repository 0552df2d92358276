#include "sandbox/landlock.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>

#include "base/text.h"

enum {
    ABI_IOCTL_DEV = 5,
    ABI_SCOPES = 6,
    SCOPE_ABSTRACT_UNIX_SOCKET = 1 << 0,
    SCOPE_SIGNAL = 1 << 1,
};

int landlock_abi(void)
{
    int abi = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    const char *setting = getenv("CORDON_LANDLOCK_ABI");
    uint64_t cap;
    return setting && text_to_number(setting, INT_MAX, &cap) && (int)cap < abi ? (int)cap : abi;
}

bool landlock_begin(struct landlock *ret, int abi, bool isolated)
{
    struct {
        uint64_t files, network, scopes;
    } attr = { .files = (LANDLOCK_ACCESS_FS_REFER << 1) - 1 };
    if (abi >= LANDLOCK_ABI_TRUNCATE)
        attr.files |= LANDLOCK_TRUNCATE;
    if (abi >= ABI_IOCTL_DEV)
        attr.files |= LANDLOCK_IOCTL_DEV;
    if (abi >= LANDLOCK_ABI_UNIX)
        attr.files |= LANDLOCK_RESOLVE_UNIX;
    if (abi >= ABI_SCOPES && isolated)
        attr.scopes = SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL;
    ret->fd = (int)syscall(SYS_landlock_create_ruleset, &attr, sizeof attr, 0);
    ret->handled = attr.files;
    return ret->fd >= 0;
}

bool landlock_allow(const struct landlock *rules, const char *path, uint64_t access)
{
    struct landlock_path_beneath_attr rule = { .allowed_access = access & rules->handled };
    if (rule.allowed_access == 0)
        return true;
    scoped_fd int fd = open(path, O_PATH | O_CLOEXEC);
    rule.parent_fd = fd;
    return fd >= 0 &&
           syscall(SYS_landlock_add_rule, rules->fd, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

bool landlock_enforce(struct landlock *rules)
{
    scoped_fd int fd = move_fd(&rules->fd);
    return syscall(SYS_landlock_restrict_self, fd, 0) == 0;
}
