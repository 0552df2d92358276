/* What an approval is about: its kinds, how it reads to a person, and what a policy says of it. */
#pragma once

#include "policy/policy.h"

enum {
    SUBJECT_MAX_REASON = 4096,
};

enum ask_kind {
    ASK_NETWORK,  /* {"host", "port"} */
    ASK_COMMAND,  /* {"program", "argv", "workdir"}; from a hook, also {"line", "workdir"} */
    ASK_TOOL,     /* {"tool", "input"}, and what it would run as for a command */
    ASK_PATCH,    /* {"tool", "patch"} */
    ASK_QUESTION, /* {"question", "options"} */
    ASK_KINDS,
};

const char *ask_kind_name(enum ask_kind kind);
enum ask_kind ask_kind_of(const json_t *object); /* by its "kind"; ASK_KINDS if there is none */

/* An approval for people: one line, and then an array of lines with all the rest of the subject.
 * Nothing is left out, and two subjects never read the same. Both take JSON of any shape. */
must_check char *approval_summary(const json_t *approval);
must_check json_t *approval_detail(const json_t *approval);

bool approval_is(const json_t *approval, const char *state);
void approval_fail_settled(const json_t *approval, struct error *err);

/* Reads {"host", "port", "reason"} into a subject of ASK_NETWORK. The reason is borrowed. */
must_check json_t *subject_of_proposal(const json_t *request, const char **ret_reason,
                                       struct error *err);

enum standing {
    STANDING_ALLOWED,
    STANDING_ASKED,
    STANDING_DENIED,
    STANDING_UNLISTED, /* a host that nothing allows, and nothing denies */
};

struct ruling {
    enum standing standing;
    const char *rule; /* borrowed from the policy; NULL if none matches */
    bool locked;
};

/* `tool` may be NULL. */
struct ruling subject_judge_tool(const struct policy *policy, const char *tool);

/* For whichever program asks. What no rule can judge, such as a question or an agent's own prompt,
 * is asked. */
struct ruling subject_judge(const struct policy *policy, enum ask_kind kind, const json_t *subject);

/* What a new revision says of a pending approval. `aliases` is as in a struct ask. */
struct ruling subject_judge_again(const struct policy *policy, const json_t *approval,
                                  const json_t *aliases);
