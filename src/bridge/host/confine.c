#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "bridge/host/host.h"
#include "sandbox/privilege.h"
#include "sandbox/remedy.h"
#include "sandbox/seal.h"

static const struct filter_rule further[] = {
    { SYS_socketpair, FILTER_ALLOW, { ARG_IS(1, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC) } },
};

static bool enter_own_network(void)
{
    if (unshare(CLONE_NEWNET | (geteuid() == 0 ? 0 : CLONE_NEWUSER)) < 0)
        return false;
    scoped_fd int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){ .ifr_name = "lo", .ifr_flags = IFF_UP }) == 0;
}

bool confine_bridge(struct error *err)
{
    if (!enter_own_network()) {
        remedy_for_namespaces(err, errno);
        return false;
    }
    return seal_relay("the bridge", HOST_ID_BRIDGE, further, ARRAY_LEN(further), err);
}
