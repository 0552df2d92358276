/* `rules`, which allow, ask or deny a host, a command or a tool, from what an author wrote to the
 * effective form that action.h reads. Layers hold them as {ID: RULING}, and the effective policy as
 * a list in order of id:
 *
 *     {"id", EFFECT: SUBJECT, "layer", "locked"?, "bounded"?}
 *
 * A subject is {"host", "ports"?}, {"tool"} or {"command"}. That of the effect `approved` is exact,
 * and its command is {"program", "argv", "workdir"}. A `bounded` rule opens no host. */
#pragma once

#include "base/json.h"
#include "policy/schema.h"

#define LAYER_APPROVAL "approval"

enum effect {
    EFFECT_ALLOW,
    EFFECT_ASK,
    EFFECT_DENY,
    EFFECT_APPROVED, /* a person's answer to an ask */
};

/* As a policy spells them, ending with NULL. */
extern const char *const effect_names[];

/* The subject, or NULL if this is no ruling. */
json_t *ruling_subject(const json_t *ruling, enum effect *ret_effect);

/* Whether it would let a host be reached, at once or after an approval, unless it is bounded. */
bool ruling_opens_host(const json_t *ruling);

/* Keeps it from opening one, or lets it again. */
void ruling_bound(json_t *ruling, bool bounded);

/* Adds to the object `rulings`. Each keeps its place in the file until it is merged. */
must_check bool rulings_read(const char *key, const struct tree *value, json_t *rulings,
                             struct error *err);
struct origin ruling_origin(const json_t *ruling, const char *file);

/* The ruling for {"kind", "subject"}, as compiler/revise.h describes a grant. */
must_check json_t *ruling_from_grant(const json_t *grant, struct error *err);

/* Refuses one that would replace a locked rule of `held`. To repeat that rule is no attempt. */
must_check bool rulings_check_locks(const json_t *held, const json_t *rulings, const char *file,
                                    struct error *err);

/* Lays them over `into`, where each replaces the one of its id, unless that is locked. */
void rulings_merge(json_t *into, const json_t *rulings, const char *layer);

/* The same for a file that nobody has vouched for. False if something was left out. */
bool rulings_narrow(json_t *into, const json_t *rulings, const char *layer);

/* Between the two forms. */
must_check json_t *rulings_to_list(const json_t *rulings);
must_check json_t *rulings_from_list(const json_t *list);

/* Appends the subject for people, such as "host example.com:443". */
void ruling_describe(const json_t *ruling, struct buf *out);

/* For a deny or an ask that holds back much less than it seems to: why. Otherwise NULL. */
must_check char *ruling_pitfall(const json_t *ruling);
