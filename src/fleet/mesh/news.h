/* What the node tells a station about other places: the body of an ENVOY_MESH, after a u32 of its
 * kind. An entry is a u32 of roles, and strings: a sandbox's name, its identity and its address.
 * A new node knows no address until the driver has told it. An empty one leaves what was known. */
#pragma once

enum mesh_news {
    MESH_IDENTITY = 1, /* what verifier_load takes */
    MESH_ROSTER,       /* entries, in place of all earlier ones */
    MESH_UPDATE,       /* entries, each in place of that sandbox's */
};

/* What the other sandbox is to this one. With neither, it is forgotten. */
enum mesh_role {
    MESH_CALLER = 1 << 0,
    MESH_CALLEE = 1 << 1,
};
