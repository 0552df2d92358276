/* An effective policy, loaded: the bytes that were hashed, and what they say. docs/policy.md
 * describes the document. Order, spelling, comments, labels and stated defaults do not change it,
 * and the command is no part of it. Nothing in policy/ does I/O. */
#pragma once

#include "base/json.h"
#include "policy/limits.h"

#define DIGEST_SIZE                                                                                \
    sizeof("sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef")

#define NATIVE_DRIVER "native"
#define TRUST_DIR "/.cordon-trust" /* in a sandbox, and read-only whatever a policy says */

/* Clean absolute paths, each list sorted. Apart from a driver's baseline they hold no symbolic
 * link. They need not exist. */
struct file_policy {
    char *workdir, *home;
    struct strv read_only, read_write; /* the longest that holds a path decides */
    struct strv deny;                  /* hidden, whatever else holds it */
    struct strv protect;               /* readable, never changed, though its grant is writable */
    struct strv git_dirs;              /* the project's Git directories, whatever their names */
    struct strv link_names, link_targets; /* pairs: symbolic links by which grants were named */
};

struct published_port {
    uint16_t host_port, port;
};

struct policy {
    char digest[DIGEST_SIZE];
    struct file_policy files;
    bool hard_requirement;         /* landlock.compatibility */
    uint32_t user, group;          /* process.run_as_*; 0 for `sandbox`, the driver's choice */
    bool review;                   /* the profile: writes to the grants are kept aside */
    char *setup, *setup_directory; /* both NULL without a setup */
    uint64_t wall_time_ms;         /* 0 for none */
    uint64_t limits[LIMIT_COUNT];
    struct published_port *published;
    size_t published_count;
    struct strv providers;          /* the names of those attached, sorted */
    bool node_api;                  /* the built-in provider `cordon` is attached */
    bool ssh_agent;                 /* the caller's is forwarded */
    struct network_policy *network; /* see policy/network.h */
    struct rulebook *rules;         /* see policy/action.h; NULL without `rules` */
    json_t *layers;                 /* from policy_name_layers */
    struct inbound_policy *inbound; /* see policy/inbound/inbound.h; NULL without services */
    json_t *agent;                  /* see compiler/agent.h; NULL without one */
    char *image;     /* the digest of the one that is its root; NULL for the host's files */
    char *placement; /* the name of its driver; NULL for the native one */
};

/* Hashes and reads the canonical JSON that the compiler made. */
must_check struct policy *policy_load(struct cursor bytes, struct error *err);

/* The same for the compiler itself, which still holds the document that it wrote out. */
must_check struct policy *policy_from_document(const json_t *document, struct cursor bytes,
                                               struct error *err);

void policy_free(struct policy *policy);

/* The layer that a rule's id belongs to: workspace, project, agent, flags, provider, approval, or
 * default for what no author wrote. */
const char *policy_rule_layer(const struct policy *policy, const char *rule);

/* The same for a refusal of `path` by the file rule "deny", "read_only" or "protect". */
const char *policy_path_layer(const struct policy *policy, const char *rule, const char *path);

/* Which file holds a rule of `network_policies` is no part of a policy's meaning, so it is not in
 * the bytes. The compiler tells it apart, as {ID: LAYER} for those that are not the project's. An
 * id that several layers use has them all, as in "workspace+project". The member "" is {PATH:
 * LAYER}, for what authors restricted. `layers` may be NULL. */
void policy_name_layers(struct policy *policy, const json_t *layers);

/* Whether any connection could be inspected, so that the sandbox needs a CA. */
bool policy_terminates(const struct policy *policy);

/* What a driver's workloads need of the file system, in the workload's terms. */
struct baseline {
    const char *const *read_only, *const *read_write; /* each ends with NULL */
};

extern const struct baseline linux_baseline;
extern const struct baseline image_baseline; /* what an image does not bring itself */

/* Whether the sandbox has a `path` of its own in place of the host's: home, /tmp and /var/tmp
 * themselves, and /proc and /dev with all that is beneath them. */
bool file_policy_is_private(const struct file_policy *files, const char *path);

enum file_access {
    FILE_HIDDEN,
    FILE_READABLE,
    FILE_WRITABLE,
};

/* What the grants and `deny` let a workload do with the host's `path`. `protect` is not counted. */
enum file_access file_policy_access(const struct file_policy *files, const char *path);

void file_policy_free(struct file_policy *files);

/* `sha256:` and the hash of any bytes in hex. */
void policy_digest(struct cursor bytes, char digest[static DIGEST_SIZE]);
