/* Every sandbox that the node has a record of. There may be too many for one answer. */
#pragma once

#include "base/json.h"

/* Oldest first. After a failure, `each` may have had some. `members` are those that it needs, with
 * commas between; NULL for all. */
must_check bool history_each(const char *members, void (*each)(const json_t *sandbox, void *arg),
                             void *arg, struct error *err);
