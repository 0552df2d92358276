/* In a file of its own, because a static program cannot look accounts up, and brings its own. */
#include "driver/account.h"

#include <pwd.h>

#include "base/alloc.h"

const char *account_name(void)
{
    static char *name;
    if (!name) {
        const struct passwd *account = geteuid() == 0 ? NULL : getpwuid(geteuid());
        name = xstrdup(account ? account->pw_name : "sandbox");
    }
    return name;
}
