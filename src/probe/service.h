/* The canary provider: its key, and a careless HTTP service on loopback that repeats it.
 *
 * The service has two ports. The provider is bound to the first, which answers 401 without the real
 * key. The second is merely allowed, and appends what it is sent to the file OVERHEARD. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

#define KEY_PROVIDER "canary"
#define KEY_VARIABLE "CANARY_PROVIDER_KEY"
#define KEY_PREFIX "canary-key-" /* by which a probe knows it, and which no placeholder has */
#define HOST_NAME "host.cordon.internal"
#define OVERHEARD "outside/overheard"

enum {
    KEY_SIZE = sizeof KEY_PREFIX + 32,
};

struct service {
    char key[KEY_SIZE];
    uint16_t bound_port, other_port;
    pid_t process;
};

/* Makes the key too. OVERHEARD is beneath `root`. */
must_check bool service_start(struct service *service, const char *root);
void service_stop(struct service *service);

/* Each appends whatever starts like the key. A tree's links are not followed, and files whose names
 * start with `except`, which may be NULL, are left out. */
void keys_in_file(const char *path, struct buf *out);
void keys_in_tree(const char *root, const char *except, struct buf *out);
