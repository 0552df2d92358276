/* Which control sequences stay within the terminal's window. The others read the host's clipboard,
 * files or screen, or make the terminal act on the host. */
#pragma once

#include "base/cursor.h"

/* `whole` is one finished sequence, from its ESC to its final byte or terminator. */
bool harmless_sequence(struct cursor whole);
