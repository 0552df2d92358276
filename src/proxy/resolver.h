/* Looks up names that the policy has allowed, in /etc/hosts and the host's DNS.
 *
 * Each query gets a c-ares channel of its own. So the host's configuration is always the current
 * one, and a sandbox that is not looking anything up holds nothing. Lookups of one name share a
 * query, and its answer for a few seconds. */
#pragma once

#include <sys/queue.h>

#include "proxy/dialer.h"

/* Set `loop` and zero the rest. */
struct resolver {
    struct event_base *loop;
    LIST_HEAD(, query) queries;
    size_t query_count;
};

struct lookup;

/* The addresses alternate between the families, and there are none if the name could not be
 * resolved. With `crowded`, that is because too much is under way for a name server to be asked. */
typedef void lookup_done(void *owner, const struct addresses *found, bool crowded);

/* `done` is called once, from the loop, and frees the lookup. */
must_check struct lookup *resolver_lookup(struct resolver *resolver, const char *name,
                                          lookup_done *done, void *owner);
void lookup_free(struct lookup *lookup);

/* After every lookup has been freed. */
void resolver_close(struct resolver *resolver);
