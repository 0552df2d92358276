/* One author's say in a policy: a file, or the flags. The compiler reads each into a layer, merges
 * them from the widest in scope to the narrowest, and settles their paths against the disk. */
#pragma once

#include "policy/inbound/draft.h"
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
    SETTING_REVIEW,           /* profile too: read-only leaves other grants open to the host */
    SETTING_WITHOUT_WORKDIR,  /* filesystem_policy.include_workdir */
    SETTING_HARD_REQUIREMENT, /* landlock.compatibility */
    SETTING_USER,
    SETTING_GROUP,
    SETTING_WALL_TIME_MS,
    SETTING_CPU, /* these four are in the order of enum limit */
    SETTING_MEMORY,
    SETTING_PIDS,
    SETTING_TMP,
    SETTING_SSH_AGENT,
    SETTING_COUNT,
};

#define LAYER_WORKSPACE "workspace"
#define LAYER_PROJECT "project"
#define LAYER_AGENT "agent"
#define LAYER_FLAGS "flags"
#define LAYER_PROVIDER "provider"

/* What `locked` can make a ceiling for the layers that follow. */
enum section {
    SECTION_FILES,
    SECTION_NETWORK,
    SECTION_INBOUND,
    SECTION_LIMITS,
    SECTION_PROFILE,
    SECTION_COUNT,
};

/* As a policy spells them, ending with NULL. */
extern const char *const section_names[];

/* Zero-initialized says nothing. The default of every setting is 0. */
struct layer {
    const char *name; /* static; NULL is the project */
    char *file;
    struct tree_size spent; /* by its file and those before it, which share the limits */
    struct {
        bool given;
        uint64_t value;
        struct origin at;
    } settings[SETTING_COUNT];
    struct listed_path *paths;
    size_t path_count;
    json_t *rules;       /* see policy/rules.h; may be NULL */
    json_t *publish;     /* [{host_port, port}], sorted; may be NULL */
    json_t *middlewares; /* see policy/middleware.h; may be NULL */
    json_t *providers;   /* {NAME: {"variables"}}, see policy/provider.h; may be NULL */
    json_t *rulings;     /* see policy/rulings.h; may be NULL */
    struct origin rules_at;
    char *image; /* as written, for compiler/image.c; may be NULL */
    struct origin image_at;
    char *placement; /* a driver's name, for compiler/placement.c; may be NULL */
    struct origin placement_at;
    struct inbound_draft inbound;
    bool node_api;
    char *setup;                          /* may be NULL */
    const char *locked_by[SECTION_COUNT]; /* the name of a layer, or NULL */

    /* Of merged layers; either may be NULL. */
    json_t *rule_layers;      /* {ID: LAYER}, for `network_policies` */
    json_t *locked_providers; /* those that were named by the time the network was locked */
};

/* Both fill an empty layer, which must be freed even if they fail. */
must_check bool layer_read(struct layer *layer, const char *file, struct cursor text,
                           struct error *err);
must_check bool layer_read_flags(struct layer *layer, const json_t *request, struct error *err);
void layer_free(struct layer *layer);

/* In lower case. */
must_check char *layer_driver_name(const char *key, const struct tree *value, struct error *err);

/* Comes before layer_merge. Refuses, as rule_locked, a layer that would replace a locked rule of
 * `into` or loosen a locked section, and bounds what it says about a locked network. */
must_check bool layer_admit(const struct layer *into, struct layer *layer, struct error *err);

/* Always false: that error, about `what` would loosen a section that the layer `by` has locked. */
must_check bool layer_refuse_locked(const char *by, enum section section, const struct origin *at,
                                    const char *what, struct error *err);

/* Lays `layer` over `into`, paths apart: its settings replace, and its rules unite. */
void layer_merge(struct layer *into, struct layer *layer);

/* The same for a layer that nobody has vouched for. Only what narrows is taken; the keys of the
 * rest are added to `left_out`. */
void layer_narrow(struct layer *into, const struct layer *layer, struct strv *left_out);

/* Whether the setting of `layer` is as strict as that of `into`, or not given. */
bool layer_setting_narrows(const struct layer *into, const struct layer *layer,
                           enum setting setting);
const char *layer_setting_key(enum setting setting);

/* The layer of a rule of `network_policies` about which nothing else is known. */
const char *layer_implied_by(const char *id);

/* What policy_name_layers takes, or NULL. */
must_check json_t *layer_names(const struct layer *merged);

/* The effective policy of the merged layers and the settled paths. */
must_check json_t *layer_document(struct layer *merged, const struct file_policy *files);
