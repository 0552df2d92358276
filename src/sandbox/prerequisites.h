/* What the wall needs of the kernel. Each tries one thing, and fails with the error that a launch
 * would give. */
#pragma once

#include "base/error.h"

must_check bool prerequisite_seccomp(struct error *err);
must_check bool prerequisite_landlock(struct error *err);
must_check bool prerequisite_namespaces(struct error *err);
must_check bool prerequisite_proc(struct error *err);
must_check bool prerequisite_tracing(struct error *err);
must_check bool prerequisite_idmap(struct error *err); /* of the working directory */
