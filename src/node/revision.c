#include "node/revision.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "compiler/revise.h"
#include "node/hold.h"
#include "node/identity.h"
#include "node/kept.h"
#include "node/launch.h"
#include "node/peers.h"
#include "node/placement/placement.h"
#include "node/placement/tether.h"
#include "node/recipe.h"
#include "node/version.h"

enum {
    PATIENCE_MS = 10000,
    RELAUNCH_GRACE_MS = 10000,
};

struct revision {
    TAILQ_ENTRY(revision) entry;
    struct node *node;
    char *name, *id;
    json_t *change, *cause;
    void (*done)(void *owner, const struct error *failure, const json_t *answer);
    void *owner;

    enum {
        QUEUED,
        STOPPING,
        PUSHED
    } stage;
    json_t *answer;
    json_t *refusal;     /* the supervisor's error */
    bool needs_relaunch; /* by the supervisor's word, whatever the compiler says */
    struct event *turn;
    int64_t deadline;
};

static void note_change(struct node *node, json_t *record, const json_t *cause, bool made,
                        const char *title)
{
    scoped_json json_t *note =
        json_pack("{s:s, s:o, s:b, s:s, s:O*}", "kind", "change", "title", json_escaped(title),
                  "allowed", made, "rule", "revision", "actor", json_object_get(cause, "actor"));
    box_note(node, record, note);
}

static void take_refusal(struct revision *revision, json_t *refusal)
{
    revision->needs_relaunch = json_get_bool(revision->change, "relaunch") &&
                               json_member_is(refusal, "code", "relaunch_required");
    if (revision->needs_relaunch)
        revision->stage = QUEUED;
    else
        revision->refusal = json_incref(refusal);
}

void revision_refused(struct box *box, json_t *refusal)
{
    struct error err;
    struct revision *revision;
    TAILQ_FOREACH (revision, &box->node->revisions, entry)
        if (revision->stage == PUSHED && !revision->refusal &&
            strcmp(revision->id, json_get_string(box->record, "id")) == 0)
            take_refusal(revision, refusal);
    scoped_free char *title = xasprintf("revision %lld could not be loaded: %s", box->sent.revision,
                                        json_get_string(refusal, "message") ?: "");
    note_change(box->node, box->record, NULL, false, title);
    if (!version_go_back(box, refusal,
                         &err)) /* then what is enforced is not what the receipt says */
        box_condemn(box, "drift", &err);
}

/* Compiling */

static void add_changes(json_t *all, const json_t *changes)
{
    json_array_extend(json_object_get(all, "widens"), json_object_get(changes, "widens"));
    json_array_extend(json_object_get(all, "narrows"), json_object_get(changes, "narrows"));
    if (json_get_bool(changes, "relaunch"))
        json_object_set_new(all, "relaunch", json_true());
}

/* Several grants make one revision. Nothing is fixed yet in a sandbox that does not run. */
static bool compile(const struct revision *revision, const struct kept *kept, bool runs,
                    struct compiled *ret, struct error *err)
{
    const struct node *node = revision->node;
    const json_t *grants = json_object_get(revision->change, "grants");
    scoped_json json_t *changes =
        json_pack("{s:[], s:[], s:b}", "widens", "narrows", "relaunch", false);
    for (size_t i = 0; i < (json_array_size(grants) ?: 1); i++) {
        scoped(compiled_free) struct compiled last = *ret;
        *ret = (struct compiled){ 0 };
        scoped_json json_t *change = grants ? json_pack("{s:O}", "grant", json_array_get(grants, i))
                                            : json_copy(revision->change);
        if (!grants && (!runs || json_get_bool(change, "dry_run")))
            json_object_set_new(change, "relaunch", json_true());
        if (!compile_revision(i > 0 ? last.inputs : json_object_get(kept->recipe, "inputs"),
                              buf_view(i > 0 ? &last.bytes : &kept->bytes), change, &node->dirs,
                              node->providers, ret, err))
            return false;
        add_changes(changes, ret->changes);
    }
    json_decref(ret->changes);
    ret->changes = move_ptr(&changes);
    return true;
}

/* What is protected is fixed at creation. */
static void warn_of_writable(const json_t *recipe, struct compiled *next)
{
    scoped_strv struct strv protected = { 0 };
    (void)!json_to_strv(json_object_get(recipe, "policy_files"), &protected);
    strv_foreach (file, &next->policy_files)
        if (!strv_contains(&protected, file))
            strv_add_owned(&next->notices, xasprintf("the workload can write to %s until its next "
                                                     "start; read it before you use it again",
                                                     file));
}

static json_t *answer_for(const json_t *record, const struct compiled *next)
{
    bool changed = strcmp(next->policy->digest, record_digest(record)) != 0;
    json_t *answer = json_pack("{s:O, s:s, s:I, s:b, s:o}", "name", json_object_get(record, "name"),
                               "digest", next->policy->digest, "revision",
                               record_number(record, "policy", "revision") + changed, "changed",
                               changed, "notices", json_from_strv(&next->notices));
    json_object_update(answer, next->changes);
    return answer;
}

/* Taking turns */

static bool stop_for_relaunch(struct revision *revision, struct box *box, const json_t *recipe,
                              const struct compiled *next, struct error *err)
{
    if (!json_get_bool(recipe, "keep")) {
        error_set(err, "relaunch_impossible", "%s was run with no name, so its home would be lost",
                  revision->name);
        return fail_hint(err, "end it, and use `cordon run --policy FILE`");
    }
    if (!hold_check(revision->node, box->record, err) ||
        !placement_rehearse(revision->node, next, json_object_get(revision->change, "capabilities"),
                            err) ||
        !launch_rehearse(revision->node, recipe, next, err))
        return false;
    revision->stage = STOPPING;
    revision->deadline = clock_ms(CLOCK_MONOTONIC) + RELAUNCH_GRACE_MS + PATIENCE_MS;
    box_stop(box, "relaunch", RELAUNCH_GRACE_MS);
    return true;
}

static bool store(struct revision *revision, json_t *record, struct box *box, json_t *recipe,
                  const struct compiled *next, struct error *err)
{
    if (!peers_check_name(record, next->policy, err))
        return false;
    if (box && (!box_check_current(box, err) ||
                (!identity_listens(box) && !identity_prepare(revision->node, next->policy, err))))
        return false;
    struct version version = { next->policy, buf_view(&next->bytes), recipe,
                               json_get_integer(revision->answer, "revision") };
    scoped_json json_t *more =
        json_pack("{s:O*, s:O}", "cause", revision->cause, "changes", next->changes);
    if (!version_commit(revision->node, record, box, &version, more, err))
        return false;
    scoped_free char *title =
        xasprintf("revision %lld has the policy %s", version.number, next->policy->digest);
    note_change(revision->node, record, revision->cause, true, title);
    if (revision->stage == STOPPING)
        json_object_set_new(revision->answer, "restart",
                            json_pack("{s:b}", "terminal", json_get_bool(recipe, "terminal")));
    revision->stage = PUSHED;
    revision->deadline = clock_ms(CLOCK_MONOTONIC) + PATIENCE_MS;
    if (box)
        box_sync(box);
    return true;
}

static bool find_stored(const struct revision *revision, struct box *box, json_t **ret_record,
                        struct kept *ret, struct error *err)
{
    if (box) {
        *ret_record = json_incref(box->record);
        ret->recipe = json_incref(box->recipe);
    } else if (!record_load(revision->node, revision->name, ret_record, err)) {
        return false;
    }
    if (!json_member_is(*ret_record, "id", revision->id))
        return fail(err, "not_found", "%s was removed meanwhile", revision->name);
    return box ? kept_read(revision->node, box->record, &ret->bytes, err)
               : kept_load(revision->node, *ret_record, ret, err);
}

/* Leaves the stage as it was if there is nothing to wait for. */
static bool make(struct revision *revision, struct box *box, struct error *err)
{
    scoped_json json_t *record = NULL;
    scoped(kept_free) struct kept kept = { 0 };
    scoped(compiled_free) struct compiled next = { 0 };
    if (!find_stored(revision, box, &record, &kept, err) ||
        !compile(revision, &kept, box != NULL, &next, err))
        return false;
    if (revision->needs_relaunch)
        json_object_set_new(next.changes, "relaunch", json_true());
    if (box && !json_get_bool(next.changes, "relaunch"))
        warn_of_writable(kept.recipe, &next);
    json_decref(revision->answer);
    revision->answer = answer_for(record, &next);

    /* Other inputs with the same result are still stored: the next revision starts from them. */
    const json_t *inputs = json_object_get(kept.recipe, "inputs");
    if (json_get_bool(revision->change, "dry_run") ||
        (!json_get_bool(revision->answer, "changed") &&
         (!inputs || json_equal(inputs, next.inputs))))
        return true;
    scoped_json json_t *recipe =
        recipe_revise(kept.recipe, record, &next, !json_object_get(revision->change, "policies"));
    return box && json_get_bool(next.changes, "relaunch")
               ? stop_for_relaunch(revision, box, recipe, &next, err)
               : store(revision, record, box, recipe, &next, err);
}

static void finish(struct revision *revision, const struct error *failure)
{
    /* An approval has a connection waiting. Losing one leaves the sandbox with less, not more. */
    struct error err;
    bool stored = !failure && revision->stage == PUSHED;
    bool urgent = json_object_get(revision->cause, "approval");
    if (stored && !urgent && !kept_sync(revision->node, revision->id, &err))
        failure = &err;
    TAILQ_REMOVE(&revision->node->revisions, revision, entry);
    revisions_stir(revision->node);
    if (revision->done)
        revision->done(revision->owner, failure, failure ? NULL : revision->answer);
    if (stored && urgent && !kept_sync(revision->node, revision->id, &err))
        fprintf(stderr, "cordond: %s\n", err.message);
    event_free(revision->turn);
    json_decref(revision->change);
    json_decref(revision->cause);
    json_decref(revision->answer);
    json_decref(revision->refusal);
    free(revision->name);
    free(revision->id);
    free(revision);
}

static bool is_first(const struct revision *revision)
{
    const struct revision *other;
    TAILQ_FOREACH (other, &revision->node->revisions, entry)
        if (strcmp(other->id, revision->id) == 0)
            break;
    return other == revision;
}

static void wait_on(struct revision *revision)
{
    int64_t left = revision->deadline - clock_ms(CLOCK_MONOTONIC);
    if (left > 0) {
        loop_after(revision->turn, left);
        return;
    }
    struct error err;
    error_set(&err, "revision_unconfirmed",
              revision->stage == PUSHED
                  ? "the revision is stored, but the supervisor of %s has not loaded it in time"
                  : "nothing was changed, as the supervisor of %s has not answered in time",
              revision->name);
    error_set_hint(&err, "it may be suspended; `cordon inspect %s` shows what it enforces",
                   revision->name);
    finish(revision, &err);
}

static bool must_wait(const struct revision *revision, const struct box *box)
{
    return !is_first(revision) ||
           (box && (revision->stage == STOPPING || box->verdict || !box_is_in_sync(box)));
}

static void on_turn(evutil_socket_t fd, short what, void *arg)
{
    struct revision *revision = arg;
    struct error err;
    struct box *box = box_find(revision->node, revision->name);
    if (box && revision->stage != PUSHED && revision->stage != STOPPING &&
        !tether_check_link(box, &err)) {
        finish(revision, &err);
    } else if (revision->stage != PUSHED && !must_wait(revision, box) &&
               !make(revision, box, &err)) {
        if (revision->stage == STOPPING)
            error_set_hint(&err, "%s has been stopped; `cordon start` runs it under the old policy",
                           revision->name);
        finish(revision, &err);
    } else if (must_wait(revision, box)) {
        wait_on(revision);
    } else if (revision->refusal) {
        json_to_error(revision->refusal, &err);
        finish(revision, &err);
    } else {
        finish(revision, NULL);
    }
}

void revisions_stir(struct node *node)
{
    struct revision *revision;
    TAILQ_FOREACH (revision, &node->revisions, entry)
        event_active(revision->turn, EV_TIMEOUT, 0);
}

bool revision_make(struct node *node, json_t *record, const json_t *change, const json_t *cause,
                   void (*done)(void *owner, const struct error *failure, const json_t *answer),
                   void *owner, struct error *err)
{
    if (!json_get_string(record, "id") || !json_get_string(record, "name"))
        return fail(err, "not_found", "there is no such sandbox");
    struct revision *revision = xnew(struct revision);
    *revision = (struct revision){
        .node = node,
        .name = xstrdup(json_get_string(record, "name")),
        .id = xstrdup(json_get_string(record, "id")),
        .change = json_incref((json_t *)change),
        .cause = json_incref((json_t *)cause),
        .done = done,
        .owner = owner,
        .turn = loop_timer(node->loop, on_turn, revision),
        .deadline = clock_ms(CLOCK_MONOTONIC) + PATIENCE_MS,
    };
    TAILQ_INSERT_TAIL(&node->revisions, revision, entry);
    event_active(revision->turn, EV_TIMEOUT, 0);
    return true;
}

void revision_disown(struct node *node, const void *owner)
{
    struct revision *revision;
    TAILQ_FOREACH (revision, &node->revisions, entry)
        if (revision->owner == owner)
            revision->done = NULL;
}
