/* Introductions between sandboxes: a wire for each pair of a caller and a sandbox whose services it
 * may reach. The node names the caller to the other end, so not even a supervisor chooses its own
 * identity; and it is not needed again until a policy changes. */
#pragma once

#include "node/box.h"

/* Notes in a record what the policy serves and whom it calls. For each revision. */
void peers_note(json_t *record, const struct policy *policy);

/* Refuses services where NAME.cordon.internal would not lead to them. */
must_check bool peers_check_name(const json_t *record, const struct policy *policy,
                                 struct error *err);

/* After a launch's policy, a revision, or a new node's proof has been sent to the supervisor. */
void peers_introduce(struct box *box);

/* The same though its policy is as it was: it has a new link, or a new address. */
void peers_introduce_anew(struct box *box);

/* Once it has ended. A wire closes by itself, but other stations have to be told. */
void peers_forget(const struct box *box);

/* Whether one's policy names the other, which has services. */
bool peers_may_call(const struct box *caller, const struct box *callee);
