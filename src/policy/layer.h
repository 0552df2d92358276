/* One author's say in a policy: a file, or the flags. The compiler reads each into a layer, merges
 * them from the widest in scope to the narrowest, and settles their paths against the disk. */
#pragma once

#include "policy/policy.h"
#include "policy/tree.h"

enum {
    LAYER_MAX_PATHS = 4096,
};

enum path_list {
    LIST_READ_ONLY,
    LIST_READ_WRITE,
    LIST_DENY,
};

struct listed_path {
    enum path_list list;
    char *text; /* as written */
    struct origin at;
};

/* The keys that hold one value. */
enum setting {
    SETTING_READ_ONLY,        /* profile */
    SETTING_WITHOUT_WORKDIR,  /* filesystem_policy.include_workdir */
    SETTING_HARD_REQUIREMENT, /* landlock.compatibility */
    SETTING_USER,
    SETTING_GROUP,
    SETTING_WALL_TIME_MS,
    SETTING_COUNT,
};

/* Zero-initialized says nothing. The default of every setting is 0. */
struct layer {
    char *file;
    struct {
        bool given;
        uint64_t value;
    } settings[SETTING_COUNT];
    struct listed_path *paths;
    size_t path_count;
    json_t *rules;       /* see policy/rules.h; may be NULL */
    json_t *publish;     /* [{host_port, port}], sorted; may be NULL */
    json_t *middlewares; /* see policy/middleware.h; may be NULL */
    json_t *providers;   /* {NAME: {"variables"}}, see policy/provider.h; may be NULL */
};

/* Both fill an empty layer, which must be freed even if they fail. */
must_check bool layer_read(struct layer *layer, const char *file, struct cursor text,
                           struct error *err);
must_check bool layer_read_flags(struct layer *layer, const json_t *request, struct error *err);
void layer_free(struct layer *layer);

/* Lays `layer` over `into`, paths apart: its settings replace, and its rules unite. */
void layer_merge(struct layer *into, struct layer *layer);

/* The same for a layer that nobody has vouched for. Only what narrows is taken; the keys of the
 * rest are added to `left_out`. */
void layer_narrow(struct layer *into, const struct layer *layer, struct strv *left_out);

/* The effective policy of the merged layers and the settled paths. */
must_check json_t *layer_document(struct layer *merged, const struct file_policy *files);
