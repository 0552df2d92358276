/* Where a sandbox finds what its user has chosen to lend it. All lie in its own file systems. */
#pragma once

#define LENT_SSH_AGENT "/dev/ssh-agent"

/* With the provider `cordon`: the program, for `cordon mcp`. */
#define LENT_PROGRAMS "/dev/cordon"
#define LENT_CORDON LENT_PROGRAMS "/cordon"

/* Claude Code makes a lock beside this directory, so what holds it must be writable. */
#define LENT_LOGIN "/var/tmp/cordon-login"
