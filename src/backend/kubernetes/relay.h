/* Standard input and output, joined to those of a command in a pod. */
#pragma once

#include <curl/curl.h>

#include "base/buf.h"

/* `curl` is a WebSocket to pods/exec, of which `early` was already read. Runs until either end
 * closes or the server falls silent. What went wrong goes to standard error, under `name`. */
bool relay_run(CURL *curl, struct buf *early, const char *name);
