/* Answers are given from an event of their own, so that no owner is called in the middle of a
 * change, and each may free any wait or raise another. */
#include "proxy/approval/asks.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/random.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "proxy/approval/passes.h"
#include "proxy/approval/weight.h"

enum {
    COUNTS_DELAY_MS = 50,
};

TAILQ_HEAD(waits, ask_wait);

struct ask_wait {
    TAILQ_ENTRY(ask_wait) link;
    struct waits *list;      /* NULL while it is being answered */
    struct approval *holder; /* while the approval's decision would let it through */
    json_t *answer;          /* {approval, code, reason, text} */
    ask_done *done;
    void *owner;
};

struct approval {
    TAILQ_ENTRY(approval) link;
    struct asks *asks;
    json_t *record;
    size_t bytes;
    struct event *expiry; /* NULL once it is settled */
    struct waits waits;
    json_t *expected;
    json_t *aliases; /* of the first ask */
    bool mixed;      /* a later one had others */
    bool recounted;
};

struct approvals {
    TAILQ_HEAD(, approval) list; /* oldest first */
    size_t count, bytes;
};

struct asks {
    struct asks_config config;
    struct approvals pending, settled;
    json_t *passes;
    struct waits answered;
    struct event *answering, *counting;
};

static const struct {
    const char *state, *code, *phrase;
} outcomes[] = {
    { "approved", NULL, "was approved" },
    { "allowed", NULL, "is no longer needed: the policy now allows it" },
    { "rejected", "approval_rejected", "was rejected" },
    { "expired", "approval_timeout", "was not decided in time" },
    { "denied", "approval_denied", "is void: the policy now denies it" },
    { "cancelled", "approval_cancelled", "is void: the sandbox has ended" },
};

static const char *id_of(const struct approval *approval)
{
    return json_get_string(approval->record, "id");
}

static json_t *answer_of(const json_t *record)
{
    size_t i = 0;
    while (i + 1 < ARRAY_LEN(outcomes) && !approval_is(record, outcomes[i].state))
        i++;
    const json_t *decision = json_object_get(record, "decision");
    const char *id = json_get_string(record, "id"), *why = json_get_string(decision, "reason");
    return json_pack(
        "{s:s, s:s*, s:o, s:O*}", "approval", id, "code", outcomes[i].code, "reason",
        json_sprintf("approval %s %s%s%s", id, outcomes[i].phrase, why ? ": " : "", why ?: ""),
        "text", json_object_get(decision, "answer"));
}

static void recount(struct approval *approval, const char *counter, int change)
{
    json_object_set_new(approval->record, counter,
                        json_integer(json_get_integer(approval->record, counter) + change));
    approval->recounted = true;
    if (!evtimer_pending(approval->asks->counting, NULL))
        loop_after(approval->asks->counting, COUNTS_DELAY_MS);
}

static void on_counting(evutil_socket_t fd, short what, void *arg)
{
    struct asks *asks = arg;
    struct approval *approval;
    TAILQ_FOREACH (approval, &asks->pending.list, link) {
        if (approval->recounted)
            asks->config.changed(asks->config.owner, approval->record, false);
        approval->recounted = false;
    }
}

static void enlist(struct ask_wait *wait, struct waits *list)
{
    if (wait->list)
        TAILQ_REMOVE(wait->list, wait, link);
    if (wait->holder)
        recount(move_ptr(&wait->holder), "waiting", -1);
    wait->list = list;
    if (list)
        TAILQ_INSERT_TAIL(list, wait, link);
}

void ask_wait_free(struct ask_wait *wait)
{
    if (!wait || !wait->list)
        return;
    enlist(wait, NULL);
    json_decref(wait->answer);
    free(wait);
}

/* Takes over `answer`. */
static void give(struct asks *asks, struct ask_wait *wait, json_t *answer)
{
    wait->answer = answer;
    enlist(wait, &asks->answered);
    event_active(asks->answering, EV_TIMEOUT, 0);
}

static void on_answering(evutil_socket_t fd, short what, void *arg)
{
    struct asks *asks = arg;
    for (struct ask_wait *wait; (wait = TAILQ_FIRST(&asks->answered));) {
        scoped_json json_t *answer = wait->answer;
        const char *code = json_get_string(answer, "code");
        enlist(wait, NULL);
        wait->done(wait->owner, &(struct ask_answer){ !code, json_get_string(answer, "approval"),
                                                      code, json_get_string(answer, "reason"),
                                                      json_get_string(answer, "text") });
        free(wait);
    }
}

static void put(struct approvals *all, struct approval *approval)
{
    TAILQ_INSERT_TAIL(&all->list, approval, link);
    all->count++;
    all->bytes += approval->bytes;
}

static struct approval *take(struct approvals *all, struct approval *approval)
{
    TAILQ_REMOVE(&all->list, approval, link);
    all->count--;
    all->bytes -= approval->bytes;
    return approval;
}

static void approval_free(struct approval *approval)
{
    loop_drop(&approval->expiry);
    json_decref(approval->record);
    json_decref(approval->expected);
    json_decref(approval->aliases);
    free(approval);
}

static bool audit_approval(struct asks *asks, const json_t *record, const char *state,
                           const json_t *decision, bool allowed)
{
    const char *scope = json_get_string(decision, "scope");
    scoped_free char *summary = approval_summary(record);
    scoped_json json_t *detail = approval_detail(record);
    scoped_buf struct buf title = { 0 };
    buf_printf(&title, "%s%s%s: %s %s", state, scope ? " " : "", scope ?: "",
               json_get_string(record, "kind"), summary);
    for (size_t i = 0; i < json_array_size(detail); i++)
        buf_printf(&title, "; %s", json_string_value(json_array_get(detail, i)));
    const char *operation = decision ? NULL : strcmp(state, "pending") == 0 ? "ask" : "close";
    scoped_json json_t *note = json_pack(
        "{s:s*, s:s, s:s, s:b, s:O*, s:O*, s:O}", "operation", operation, "kind", "approval",
        "title", title.data, "allowed", allowed, "rule", json_object_get(record, "rule"), "actor",
        json_object_get(decision, "by"), "uid", json_object_get(record, "id"));
    return audit_note(asks->config.audit, note);
}

/* False, with nothing changed, if it would let something through that cannot be recorded. */
static bool settle(struct approval *approval, const char *state, const json_t *decision)
{
    struct asks *asks = approval->asks;
    bool allowed = strcmp(state, "approved") == 0 || strcmp(state, "allowed") == 0;
    if (!audit_approval(asks, approval->record, state, decision, allowed) && allowed)
        return false;
    json_object_set_new(approval->record, "state", json_string(state));
    json_object_set_new(approval->record, "settled", json_integer(clock_ms(CLOCK_REALTIME)));
    if (decision)
        json_object_set_new(approval->record, "decision", json_deep_copy(decision));
    scoped_json json_t *answer = answer_of(approval->record);
    while (!TAILQ_EMPTY(&approval->waits))
        give(asks, TAILQ_FIRST(&approval->waits), json_incref(answer));

    put(&asks->settled, take(approval->expiry ? &asks->pending : &asks->settled, approval));
    loop_drop(&approval->expiry);
    asks->config.changed(asks->config.owner, approval->record, true);
    while (asks->settled.count > ASKS_MAX_SETTLED || asks->settled.bytes > ASKS_MAX_BYTES)
        approval_free(take(&asks->settled, TAILQ_FIRST(&asks->settled.list)));
    return true;
}

static void on_expiry(evutil_socket_t fd, short what, void *approval)
{
    settle(approval, "expired", NULL);
}

static struct approval *create(struct asks *asks, const struct ask *ask, struct error *err)
{
    uint8_t random[APPROVAL_ID_LEN / 2];
    size_t bytes = weigh_json(ask->subject);
    if (bytes > ASKS_MAX_SUBJECT) {
        error_set(err, "approval_too_large", "it is too long to show to a person: over %d KiB",
                  ASKS_MAX_SUBJECT >> 10);
        error_set_hint(err, "split it into smaller steps");
        return NULL;
    }
    if (asks->pending.count == ASKS_MAX_PENDING || asks->pending.bytes + bytes > ASKS_MAX_BYTES) {
        error_set(err, "approval_limit", "too many approvals of this sandbox are pending");
        error_set_hint(err, "try again once a person has decided some");
        return NULL;
    }
    if (getrandom(random, sizeof random, 0) != sizeof random) {
        error_set_errno(err, "internal", "cannot make an approval's id");
        return NULL;
    }
    char id[APPROVAL_ID_LEN + 1];
    text_hex(id, random, sizeof random);
    json_int_t now = clock_ms(CLOCK_REALTIME);
    const char *program = ask->actor && ask->actor->programs.len ? *ask->actor->programs.items : 0;
    scoped_json json_t *record = json_pack(
        "{s:s, s:s, s:s, s:s, s:o, s:o*, s:b, s:o*, s:o*, s:I, s:I, s:i, s:i}", "id", id, "sandbox",
        asks->config.sandbox, "kind", ask_kind_name(ask->kind), "state", "pending", "subject",
        json_deep_copy(ask->subject), "rule", json_string(ask->rule), "locked", ask->locked,
        "program", program ? json_from_bytes(program) : NULL, "reason", json_string(ask->reason),
        "created", now, "expires", now + asks->config.timeout_ms, "asks", 0, "waiting", 0);
    if (!audit_approval(asks, record, "pending", NULL, false)) {
        error_set(err, "audit_failed", AUDIT_FAILURE_REASON);
        error_set_hint(err, "make room on the disk that holds Cordon's state");
        return NULL;
    }
    struct approval *approval = xnew(struct approval);
    *approval = (struct approval){ .asks = asks, .record = move_ptr(&record), .bytes = bytes };
    approval->aliases = json_deep_copy(ask->aliases);
    TAILQ_INIT(&approval->waits);
    approval->expiry = loop_timer(asks->config.loop, on_expiry, approval);
    loop_after(approval->expiry, asks->config.timeout_ms);
    put(&asks->pending, approval);
    return approval;
}

static bool is_about(const json_t *record, const struct ask *ask)
{
    return ask_kind_of(record) == ask->kind &&
           json_equal(json_object_get(record, "subject"), ask->subject);
}

/* `holder` is NULL, or the wait that a decision would let through. */
static struct approval *join(struct asks *asks, const struct ask *ask, struct ask_wait *holder,
                             struct error *err)
{
    struct approval *approval;
    TAILQ_FOREACH (approval, &asks->pending.list, link)
        if (is_about(approval->record, ask))
            break;
    bool fresh = !approval;
    approval = approval ?: create(asks, ask, err);
    if (!approval)
        return NULL;
    approval->mixed |= ask->aliases && !json_equal(ask->aliases, approval->aliases);
    recount(approval, "asks", 1);
    if (holder) {
        enlist(holder, &approval->waits);
        holder->holder = approval;
        recount(approval, "waiting", 1);
    }
    if (fresh) {
        approval->recounted = false;
        asks->config.changed(asks->config.owner, approval->record, true);
    }
    return approval;
}

const json_t *asks_open(struct asks *asks, const struct ask *ask, struct error *err)
{
    const struct approval *approval = join(asks, ask, NULL, err);
    return approval ? approval->record : NULL;
}

static struct approval *find(const struct asks *asks, const char *id, struct error *err)
{
    struct approval *approval;
    TAILQ_FOREACH (approval, &asks->pending.list, link)
        if (strcmp(id_of(approval), id) == 0)
            return approval;
    TAILQ_FOREACH (approval, &asks->settled.list, link)
        if (strcmp(id_of(approval), id) == 0)
            return approval;
    error_set(err, "not_found", "this sandbox has no approval '%.64s'", id);
    error_set_hint(err, "list its approvals, or ask again");
    return NULL;
}

void asks_pass(struct asks *asks, const char *id, const struct ask *ask)
{
    struct error forgotten;
    const struct approval *approval = find(asks, id, &forgotten);
    if (approval && approval_is(approval->record, "approved"))
        passes_add(asks->passes, ask, answer_of(approval->record), asks->config.timeout_ms);
}

bool asks_has_pass(struct asks *asks, const struct ask *ask)
{
    return passes_find(asks->passes, ask) < json_array_size(asks->passes);
}

static struct ask_wait *wait_new(ask_done *done, void *owner)
{
    struct ask_wait *wait = xnew(struct ask_wait);
    *wait = (struct ask_wait){ .done = done, .owner = owner };
    return wait;
}

static json_t *refusal_of(const struct error *err)
{
    return json_pack("{s:s, s:o}", "code", err->code, "reason", json_escaped(err->message));
}

struct ask_wait *asks_raise(struct asks *asks, const struct ask *ask, ask_done *done, void *owner)
{
    struct error err;
    struct ask_wait *wait = wait_new(done, owner);
    json_t *passed = passes_take(asks->passes, ask);
    if (passed || !join(asks, ask, wait, &err))
        give(asks, wait, passed ?: refusal_of(&err));
    return wait;
}

const json_t *asks_find(const struct asks *asks, const char *id, struct error *err)
{
    const struct approval *approval = find(asks, id, err);
    return approval ? approval->record : NULL;
}

struct ask_wait *asks_watch(struct asks *asks, const char *id, ask_done *done, void *owner)
{
    struct error err;
    struct ask_wait *wait = wait_new(done, owner);
    struct approval *approval = find(asks, id, &err);
    if (approval && approval->expiry)
        enlist(wait, &approval->waits);
    else
        give(asks, wait, approval ? answer_of(approval->record) : refusal_of(&err));
    return wait;
}

const json_t *asks_decide(struct asks *asks, const char *id, const json_t *decision,
                          struct error *err)
{
    struct approval *approval = find(asks, id, err);
    if (!approval)
        return NULL;
    json_t *record = approval->record;
    bool approved = json_get_bool(decision, "approved");
    bool once = strcmp(json_get_string(decision, "scope") ?: "once", "once") == 0;
    if (!once && json_equal(json_object_get(record, "decision"), decision))
        return record; /* its revision was first */
    /* A lasting grant is in force by now, whatever became of the approval while it was made. */
    if (once && !approval->expiry) {
        approval_fail_settled(record, err);
        return NULL;
    }
    bool unclaimed = json_get_integer(record, "waiting") == 0;
    if (!settle(approval, approved ? "approved" : "rejected", decision)) {
        error_set(err, "audit_failed", "nothing was approved: " AUDIT_FAILURE_REASON);
        error_set_hint(err, "make room on the disk that holds Cordon's state");
        return NULL;
    }
    if (approved && once && unclaimed)
        asks_pass(asks, id,
                  &(struct ask){ ask_kind_of(record), json_object_get(record, "subject"),
                                 json_get_string(record, "rule") });
    return record;
}

void asks_expect(struct asks *asks, const char *id, const json_t *decision)
{
    struct error unknown;
    struct approval *approval = find(asks, id, &unknown);
    if (!approval)
        return;
    json_decref(approval->expected);
    approval->expected = json_deep_copy(decision);
}

void asks_revise(struct asks *asks, const struct policy *policy)
{
    for (struct approval *at = TAILQ_FIRST(&asks->pending.list), *next; at; at = next) {
        next = TAILQ_NEXT(at, link);
        struct ruling ruling = subject_judge_again(policy, at->record, at->aliases);
        /* A rule may still ask about a name that only a later ask had. */
        if (ruling.standing == STANDING_ALLOWED && (!at->mixed || at->expected))
            settle(at, at->expected ? "approved" : "allowed", at->expected);
        else if (ruling.standing == STANDING_DENIED ||
                 (ruling.standing == STANDING_UNLISTED && json_object_get(at->record, "rule")))
            settle(at, "denied", NULL);
    }
}

void asks_cancel(struct asks *asks)
{
    while (asks->pending.count > 0)
        settle(TAILQ_FIRST(&asks->pending.list), "cancelled", NULL);
}

json_t *asks_list(const struct asks *asks)
{
    json_t *list = json_array();
    const struct approval *approval;
    TAILQ_FOREACH (approval, &asks->settled.list, link)
        json_array_append(list, approval->record);
    TAILQ_FOREACH (approval, &asks->pending.list, link)
        json_array_append(list, approval->record);
    return list;
}

size_t asks_pending(const struct asks *asks)
{
    return asks->pending.count;
}

struct asks *asks_new(const struct asks_config *config)
{
    struct asks *asks = xnew(struct asks);
    asks->config = *config;
    TAILQ_INIT(&asks->pending.list);
    TAILQ_INIT(&asks->settled.list);
    TAILQ_INIT(&asks->answered);
    asks->passes = json_array();
    asks->answering = loop_timer(config->loop, on_answering, asks);
    asks->counting = loop_timer(config->loop, on_counting, asks);
    return asks;
}

void asks_free(struct asks *asks)
{
    if (!asks)
        return;
    asks_cancel(asks);
    while (asks->settled.count > 0)
        approval_free(take(&asks->settled, TAILQ_FIRST(&asks->settled.list)));
    loop_drop(&asks->answering);
    loop_drop(&asks->counting);
    json_decref(asks->passes);
    free(asks);
}
