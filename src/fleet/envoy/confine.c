/* An envoy reads what a place sends, so it gives up all but what it was handed, and TCP. */
#include <fcntl.h>
#include <sys/socket.h>

#include "fleet/envoy/envoy.h"
#include "sandbox/privilege.h"
#include "sandbox/seal.h"

/* clang-format off */
static const struct filter_rule further[] = {
    /* The sandbox's logs and the record of its setup */
    ALLOW(pread64), ALLOW(pwrite64), ALLOW(lseek), ALLOW(ftruncate), ALLOW(fallocate),
    { SYS_fcntl, FILTER_ALLOW, { ARG_IS(1, F_OFD_SETLK) } },

    { SYS_socket, FILTER_ALLOW, { ARG_IS(0, AF_INET6), ARG_IS(2, 0) } },
    ALLOW(getpid),
};
/* clang-format on */

bool confine_envoy(struct error *err)
{
    return seal_relay("the envoy", HOST_ID_SUPERVISOR, further, ARRAY_LEN(further), err);
}
