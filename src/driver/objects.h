/* A native sandbox's kernel objects, by names that outlast the node. See struct driver. */
#pragma once

#include "base/json.h"

/* `born` is the body of INIT_BORN. NULL if that makes no sense. */
must_check json_t *objects_name(struct cursor born);

must_check int objects_watch(const json_t *objects);
bool objects_end(const json_t *objects);
must_check json_t *objects_remains(const json_t *objects);
