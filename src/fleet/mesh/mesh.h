/* Calls between sandboxes whose supervisors run in different places. To its supervisor, a station
 * is the other end of each peer wire (proxy/peer_wire.h). It takes each connection straight to the
 * other station, by mutual TLS. The node only says who is who: see fleet/mesh/news.h. */
#pragma once

#include <event2/event.h>

#include "base/cursor.h"
#include "base/error.h"

struct mesh;

/* Gives the supervisor SUPERVISOR_PEER, and takes over `wire`. Only mesh_hear calls it. */
typedef void mesh_introduce_fn(void *owner, bool other_calls, const char *name,
                               const char *identity, int wire);

/* `listen` is ADDRESS:PORT, or NULL. It lasts as long as the process. */
must_check struct mesh *mesh_new(struct event_base *loop, const char *listen,
                                 mesh_introduce_fn *introduce, void *owner, struct error *err);

/* Takes an ENVOY_MESH. False if it is malformed. */
must_check bool mesh_hear(struct mesh *mesh, struct cursor body);
