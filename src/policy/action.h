/* What `rules` say about a command, a tool or a host: pure functions of the effective policy. Of
 * all that match, deny beats ask and ask beats allow. An approval in the policy satisfies
 * an ask. */
#pragma once

#include "policy/command.h"
#include "policy/host.h"
#include "policy/policy.h"

enum action_effect {
    ACTION_ALLOW,
    ACTION_ASK,
    ACTION_DENY,
};

struct action_verdict {
    enum action_effect effect;
    const char *rule; /* borrowed; NULL if none matched, which allows */
    bool locked;
};

/* Letter case does not matter. */
struct action_verdict policy_decide_tool(const struct policy *policy, const char *name);
struct action_verdict policy_decide_command(const struct policy *policy,
                                            const struct command *command);

/* The same for the subject of an `approved` rule; of several ports, the strictest verdict. */
struct action_verdict policy_decide_subject(const struct policy *policy, const json_t *ruling);

/* Whether any rule denies a command or asks about one. */
bool policy_has_command_rules(const struct policy *policy);

/* Appends the first word of each of those. */
void policy_command_programs(const struct policy *policy, struct strv *programs);

/* The rest is for policy.c and network.c. A NULL rulebook has no rules. */
struct rulebook;

/* Indexes the `rules` of an effective policy. Keeps a reference. */
must_check struct rulebook *rulebook_new(const json_t *list, struct error *err);
void rulebook_free(struct rulebook *book);

/* Only what holds a host back: network_decide says whether anything opens it. */
struct action_verdict rulebook_decide_host(const struct rulebook *book, const struct host *host,
                                           uint16_t port);

/* NULL if there is no such rule. */
const char *rulebook_layer(const struct rulebook *book, const char *id);
