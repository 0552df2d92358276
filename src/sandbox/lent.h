/* Where a sandbox finds what its user has chosen to lend it. Both lie in its own file systems. */
#pragma once

#define LENT_SSH_AGENT "/dev/ssh-agent"

/* Claude Code makes a lock beside this directory, so what holds it must be writable. */
#define LENT_LOGIN "/var/tmp/cordon-login"
