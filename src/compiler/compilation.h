/* What the stages of compile_request share. compile.c shows their order.
 *
 * The disk is hostile where a workload has been: the last one may have left links and Git files in
 * the project for the next launch to trip over. So no grant is ever made on the word of something
 * in an `exposed` place. Restrictions are, since they can only cost the workload. */
#pragma once

#include "base/alloc.h"
#include "compiler/compile.h"
#include "compiler/resolve.h"
#include "policy/layer.h"

enum {
    COMPILE_MAX_POLICIES = 32,
};

#define PROJECT_POLICY "cordon.yaml"

enum source_trust {
    SOURCE_CHOSEN,    /* by the person: any layer but a file that is found and not trusted */
    SOURCE_FOUND,     /* the project's own file, which may only narrow */
    SOURCE_ENCLOSING, /* the same, of a repository or directory around the project */
    SOURCE_INNER,     /* the same, of a directory on the way down to the working directory */
};

struct source {
    struct layer layer;
    char *base; /* what `./` means */
    enum source_trust trust;
    struct strv left_out; /* the keys that would have widened */
    bool lapsed;          /* it was trusted, as it read then */

    /* The layers that had locked the files, and a read-only profile, before this one; or NULL. */
    const char *files_locked_by, *project_locked_by;
};

struct repository {
    char *root;       /* the project; the working directory if no repository holds that */
    char *git_dir;    /* NULL without a repository */
    char *common_dir; /* the same, except in a linked worktree */
    bool indirect;    /* `.git` is a file or a link */
    bool vouched;     /* the Git directory names this project as its own */
};

struct compilation {
    const json_t *request;
    const struct dirs *dirs;
    const json_t *providers; /* see node/providers.h */
    struct compiled *out;
    struct error *err;
    const struct adverts *adverts; /* not needed to check */

    const json_t *previous; /* for a revision: the inputs of the one before */
    const json_t *grants;   /* and its `rules` */
    struct {
        struct cursor text; /* if it has data, it stands in for the project's cordon.yaml */
        bool trusted;
    } supposed;
    bool keeps_found;     /* the files that `policies` replace still narrow: see replaced.c */
    struct strv replaced; /* otherwise, their paths */

    char *program;     /* the command's first word, or NULL */
    char *search_path; /* the workload's PATH */
    char *given_home;  /* as the caller spells it; files.home is real */
    uid_t workdir_owner;
    bool workdir_grantable;

    struct resolver resolver;
    struct repository repository;
    struct source *sources;
    size_t source_count;
    struct layer merged;
    struct {
        json_t *pin;  /* {reference, digest}; NULL without an image */
        char *root;   /* where it is unpacked */
        char *source; /* its layout or archive; may be NULL */
    } image;
    struct {
        const char *name;     /* NULL for the native driver */
        const json_t *advert; /* NULL for that too, and in a check */
        bool is_apart;        /* it has none of this host's files but a copy of the project */
    } placement;
    struct agent *agent;  /* see compiler/agent.h; may be NULL */
    unsigned presets;     /* a bit for each of builtin_presets that --allow names */
    json_t *preset_rules; /* what those came to; may be NULL */

    struct file_policy files;
    struct strv own_dirs; /* Cordon's config, state and run in that order, real */
    struct strv exposed;  /* where a workload of this project may have written */
    struct strv lifted;   /* what an author made writable by its exact name */
    json_t *links;        /* link -> target, for those on the way to grants */
    json_t *path_layers;  /* see policy_name_layers; may be NULL */
};

/* compile.c. Both fill c->out, which must be freed even if they fail. The second keeps the files of
 * `current`, whose place it takes from c->previous, and so depends on nothing but policy files. */
must_check bool compilation_run(struct compilation *c);
must_check bool compilation_run_within(struct compilation *c, const struct policy *current);
void compilation_free(struct compilation *c);

/* Gives the sandbox's home a file. `path` is relative to it. */
void compilation_seed(struct compilation *c, const char *path, const char *text);

/* Gives `out` the bytes and the loaded form of an effective policy. Its inputs must be there. */
must_check bool compiled_set_document(struct compiled *out, const json_t *document,
                                      struct error *err);

/* sources.c: the layers that people wrote. */
must_check bool sources_read(struct compilation *c);
must_check bool sources_merge(struct compilation *c);
void sources_report(struct compilation *c);
must_check bool sources_add_layer(struct compilation *c, struct layer *layer); /* a chosen one */

/* replaced.c: after compilation_run, a notice of the restrictions that --policy has dropped. */
void replaced_report(struct compilation *c);

/* revise.c: rule_denied, if a rule denies the subject of that ruling. */
must_check bool revise_check_not_denied(const struct policy *policy, const json_t *grant,
                                        struct error *err);

/* inputs.c: what compiled.inputs holds. */
must_check json_t *inputs_collect(struct compilation *c);
must_check json_t *inputs_request(const json_t *inputs, struct error *err);
void inputs_restore_places(struct compilation *c, const json_t *inputs);

/* caller.c: the members of the request that say who asks, and from where. */
must_check bool caller_read(struct compilation *c);
must_check bool caller_check_workdir(struct compilation *c);
const char *caller_variable(const struct compilation *c, const char *name); /* or NULL */
must_check char *caller_expand(const struct compilation *c, const char *base, const char *path);
void caller_add_notice(struct compilation *c, char *line); /* takes it over */
#define caller_notice(c, ...) caller_add_notice(c, xasprintf(__VA_ARGS__))

/* gitrepo.c: the repository around the working directory. */
void gitrepo_find(struct compilation *c);
/* The parent of `dir`, unless no project can be there. */
must_check char *gitrepo_step_out(const struct compilation *c, const char *dir);
must_check char *gitrepo_enclosing(const struct compilation *c, const char *root); /* or NULL */
must_check char *gitrepo_work_tree(struct compilation *c, const char *git_dir);    /* or NULL */
bool gitrepo_is_git_dir(const char *dir);
struct trail gitrepo_read_pointer(struct compilation *c, const char *dir, const char *name,
                                  const char *prefix);

/* gitothers.c: what is protected of submodules and of the other worktrees. */
must_check bool gitothers_protect(struct compilation *c);

/* gitsettings.c: the user's identity and ignore rules, and the files that Git's configuration would
 * have it obey. */
must_check bool gitsettings_read(struct compilation *c);
must_check bool gitsettings_protect(struct compilation *c); /* only the second */

/* grants.c: the paths that the layers list, the project and the baseline. */
must_check bool grants_settle(struct compilation *c);
void grants_finish(struct compilation *c);
void grants_add_unless_listed(struct file_policy *files, const char *path, bool writable);
bool grants_is_runtime_socket(const char *path);
bool grants_overlap(const struct strv *paths, const char *real);
bool grants_withhold(struct compilation *c, const char *real); /* some of it is denied, or ours */
bool grants_exposed(const struct compilation *c, const char *real);
const char *grants_planted_link(const struct compilation *c,
                                const struct trail *trail); /* or NULL */
/* Whether a workload may have written the file, or chosen it through a link. */
bool grants_tainted(const struct compilation *c, const struct trail *trail);
void grants_keep_links(struct compilation *c, const struct trail *trail);
/* Grants a hidden file of the caller's read-only, if that is safe. Gives whether it did. */
bool grants_lend_file(struct compilation *c, const struct trail *trail);

/* toolchain.c: read-only grants for the command and for the toolchains on its PATH. */
void toolchain_grant(struct compilation *c);

/* protect.c: what the host would later run or obey. */
void protect_defaults(struct compilation *c);
void protect_project_files(struct compilation *c, const char *dir); /* settings for that one */
void protect_policy_files(struct compilation *c);
void protect_path(struct compilation *c, const char *dir, const char *name);
void protect_git_links(struct compilation *c,
                       const char *git_dir); /* where hooks and config lead */
void protect_links(struct compilation *c, const struct trail *trail);

/* preset.c: gives the request without the presets in `allow`, and later adds their registries. */
must_check json_t *presets_split(struct compilation *c);
must_check bool presets_apply(struct compilation *c);

/* provision.c: the providers that the layers name. */
must_check bool provision_attach(struct compilation *c);
