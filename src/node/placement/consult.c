#include "node/placement/consult.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/wipe.h"
#include "node/box.h"
#include "node/placement/conversation.h"

#define PENDING "driver_pending"

enum {
    END_PATIENCE_MS = 5000,
};

struct question {
    LIST_ENTRY(question) entry;
    struct parked *parked;
    struct conversation *talk;
    char *key;
};

struct parked {
    LIST_ENTRY(parked) entry;
    struct client *client;
    char *method, *target;
    json_t *request;
    json_t *answers; /* {KEY: {result} or {error}} */
    LIST_HEAD(, question) questions;
    struct event *again;
    int64_t patient_until;
};

/* These are of the call that is being served. */
static const struct parked *resumed;
static json_t *wanted; /* {KEY: {driver, method, params, seconds}} */

static LIST_HEAD(, parked) all_parked;

static bool pend(struct error *err)
{
    return fail(err, PENDING, "a driver has yet to answer");
}

bool consult_is_pending(const struct error *err)
{
    return strcmp(err->code, PENDING) == 0;
}

const json_t *consult(struct node *node, const char *driver, const char *method, json_t *params,
                      int seconds, struct error *err)
{
    scoped_free char *key = xasprintf("%s %s", driver, method ?: "");
    const json_t *answer = resumed ? json_object_get(resumed->answers, key) : NULL;
    scoped_json json_t *question = json_pack("{s:s, s:s*, s:o*, s:i}", "driver", driver, "method",
                                             method, "params", params, "seconds", seconds);
    if (json_object_get(answer, "error"))
        json_to_error(json_object_get(answer, "error"), err);
    if (answer)
        return json_object_get(answer, "result");
    wanted = wanted ?: json_object();
    json_object_set(wanted, key, question);
    pend(err);
    return NULL;
}

bool consult_ends(struct node *node, const char *name, struct error *err)
{
    return !boxes_await_drivers(node, name) ||
           (resumed && clock_ms(CLOCK_MONOTONIC) >= resumed->patient_until) || pend(err);
}

void consult_stir(struct node *node)
{
    struct parked *parked;
    LIST_FOREACH (parked, &all_parked, entry)
        if (LIST_EMPTY(&parked->questions))
            event_active(parked->again, EV_TIMEOUT, 0);
}

static void question_free(struct question *question)
{
    LIST_REMOVE(question, entry);
    free(question->key);
    free(question);
}

static void parked_free(struct parked *parked)
{
    WIPE_JSON_IF(true); /* a launch request may lend a key */
    for (struct question *question = LIST_FIRST(&parked->questions), *next; question;
         question = next) {
        next = LIST_NEXT(question, entry);
        conversation_abandon(question->talk);
        question_free(question);
    }
    LIST_REMOVE(parked, entry);
    event_free(parked->again);
    json_decref(parked->request);
    json_decref(parked->answers);
    free(parked->method);
    free(parked->target);
    free(parked);
}

static void forget(struct client *client)
{
    parked_free(move_ptr(&client->state));
}

static void serve_again(evutil_socket_t fd, short what, void *arg)
{
    WIPE_JSON_IF(true);
    struct parked *parked = arg;
    struct error err;
    parked->client->state = NULL;
    parked->client->forget = NULL;
    resumed = parked;
    if (!api_serve(parked->client, parked->method, parked->target, parked->request, &err))
        client_refuse(parked->client, &err);
    resumed = NULL;
    parked_free(parked);
}

static void on_answer(struct conversation *talk, void *owner, const json_t *result,
                      const struct error *failure)
{
    struct question *question = owner;
    struct parked *parked = question->parked;
    json_object_set_new(parked->answers, question->key,
                        result ? json_pack("{s:O}", "result", result)
                               : json_pack("{s:o}", "error", json_from_error(failure)));
    question_free(question);
    if (LIST_EMPTY(&parked->questions))
        event_active(parked->again, EV_TIMEOUT, 0);
}

static void ask(struct parked *parked, const char *key, const json_t *want)
{
    struct question *question = xnew(struct question);
    *question = (struct question){ .parked = parked, .key = xstrdup(key) };
    LIST_INSERT_HEAD(&parked->questions, question, entry);
    question->talk = conversation_ask(parked->client->node, json_get_string(want, "driver"),
                                      json_get_string(want, "method"),
                                      json_incref(json_object_get(want, "params")),
                                      (int)json_get_integer(want, "seconds"), on_answer, question);
}

bool consult_park(const struct call *call, const struct error *err)
{
    const char *key;
    const json_t *want;
    scoped_json json_t *wants = move_ptr(&wanted);
    if (!consult_is_pending(err))
        return false;
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    struct parked *parked = xnew(struct parked);
    *parked = (struct parked){
        .client = call->client,
        .method = xstrdup(call->method),
        .target = xstrdup(call->target),
        .request = json_incref((json_t *)call->request),
        .answers = resumed ? json_incref(resumed->answers) : json_object(),
        .again = loop_timer(call->node->loop, serve_again, parked),
        .patient_until = resumed ? resumed->patient_until : now + END_PATIENCE_MS,
    };
    LIST_INSERT_HEAD(&all_parked, parked, entry);
    call->client->state = parked;
    call->client->forget = forget;
    json_object_foreach (wants, key, want)
        ask(parked, key, want);
    int64_t left = parked->patient_until > now ? parked->patient_until - now : 0;
    if (!wants)
        loop_after(parked->again, left);
    return true;
}
