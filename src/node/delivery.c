#include "node/delivery.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/loop.h"
#include "base/text.h"
#include "base/wipe.h"
#include "compiler/compile.h"
#include "node/placement/tether.h"
#include "node/receipts.h"
#include "sandbox/messages.h"

enum {
    PATIENCE_SECONDS = 10,
};

struct confirmation {
    LIST_ENTRY(confirmation) entry;
    struct client *client;
    char *provider, *sandbox; /* either or both are NULL */
    json_t *answer;
    struct event *patience;
};

/* The stored provider, unless the name has since been given to one for other hosts. */
static const json_t *still_bound(const struct node *node, const char *name, const json_t *holding)
{
    static json_t *lent; /* one that is not stored, and so never changes */
    if (json_object_get(holding, "lent"))
        return lent = lent ?: json_pack("{s:b}", "enabled", true);
    const json_t *provider = json_object_get(node->providers, name);
    scoped_json json_t *binding = provider_binding(provider);
    return json_equal(binding, json_object_get(holding, "binding")) ? provider : NULL;
}

bool delivery_revise(const struct node *node, const json_t *held, json_t *record)
{
    const char *name;
    const json_t *holding;
    if (!held && !json_object_get(record, "providers"))
        return false;
    scoped_json json_t *states = json_object();
    json_object_foreach ((json_t *)held, name, holding) {
        const json_t *provider = still_bound(node, name, holding);
        const char *state = !json_get_bool(provider, "enabled") ? "disabled"
                            : json_object_get(record, "hold")   ? "held"
                                                                : "enabled";
        json_object_set_new(states, name,
                            json_pack("{s:s, s:O?}", "state", provider ? state : "removed",
                                      "updated", json_object_get(provider, "updated")));
    }
    if (json_equal(states, json_object_get(record, "providers")))
        return false;
    json_object_set(record, "providers", states);
    json_object_set_new(json_object_get(record, "policy"), "provider_revision",
                        json_integer(record_number(record, "policy", "provider_revision") + 1));
    return true;
}

bool delivery_prepare(const struct node *node, const json_t *held, json_t *record,
                      struct error *err)
{
    const char *name;
    const json_t *holding;
    json_object_foreach ((json_t *)held, name, holding) {
        if (!json_object_get(holding, "lent") && !provider_is_usable(node->providers, name, err))
            return false;
        if (!still_bound(node, name, holding)) {
            error_set(err, "provider_changed", "the provider %s is now for other hosts", name);
            return fail_hint(err, "make a new sandbox with `cordon run`");
        }
    }
    delivery_revise(node, held, record);
    return true;
}

static json_t *keyring_entry(const json_t *provider, const json_t *holding, json_t *lent,
                             bool revoked)
{
    size_t i;
    const json_t *slot;
    bool enabled = json_get_bool(provider, "enabled") && !revoked;
    json_t *variables = json_object();
    json_array_foreach (json_object_get(holding, "secrets"), i, slot) {
        const json_t *secret = json_array_get(json_object_get(provider, "secrets"), i);
        json_t *value = enabled ? lent ?: json_object_get(secret, "value") : NULL;
        json_t *kept = json_object_get(holding, "lent") ? json_true() : NULL;
        if (value || kept || !enabled)
            json_object_set_new(variables, json_get_string(slot, "variable"),
                                json_pack("{s:O*, s:O*, s:O}", "secret", value, "kept", kept,
                                          "placeholder", json_object_get(slot, "placeholder")));
    }
    return json_pack("{s:b, s:b, s:o}", "enabled", enabled, "removed", !provider, "variables",
                     variables);
}

/* One that enables nothing holds no secret, and can go where none may. */
static bool enables_any(const json_t *keyring)
{
    const char *name;
    const json_t *entry;
    json_object_foreach (json_object_get(keyring, "providers"), name, entry)
        if (json_get_bool(entry, "enabled"))
            return true;
    return false;
}

void delivery_send(struct box *box)
{
    delivery_send_first(box, NULL);
}

void delivery_send_first(struct box *box, const json_t *lent)
{
    const json_t *held = json_object_get(box->recipe, "providers");
    bool revoked = json_object_get(box->record, "hold");
    if (!json_object_get(box->record, "providers"))
        return;
    json_int_t revision = record_number(box->record, "policy", "provider_revision");
    WIPE_JSON_IF(true);
    const char *name;
    const json_t *holding;
    scoped_json json_t *keyring = json_pack("{s:I, s:{}}", "revision", revision, "providers");
    json_object_foreach ((json_t *)held, name, holding)
        json_object_set_new(json_object_get(keyring, "providers"), name,
                            keyring_entry(still_bound(box->node, name, holding), holding,
                                          json_object_get(lent, name), revoked));
    if (enables_any(keyring) && !tether_may_confide(box))
        return;
    box->sent.provider_revision = revision;
    scoped_buf struct buf text = { .secret = true };
    json_write(&text, keyring);
    link_send_secret(box->link, SUPERVISOR_KEYRING, buf_view(&text));
}

/* A revision that is not on record is still sent: the next node would only count it again. */
static void record_revision(const struct box *box)
{
    struct error err;
    scoped_json json_t *receipt = record_receipt(box->record, "revision", clock_ms(CLOCK_REALTIME));
    json_object_set(receipt, "providers", json_object_get(box->record, "providers"));
    if (!receipts_commit(box->node, box->record, NULL, receipt, &err))
        fprintf(stderr, "cordond: cannot record a change of providers: %s\n", err.message);
}

static void refresh(struct box *box)
{
    if (!box->recipe) { /* it may hold a secret that has been withdrawn */
        fprintf(stderr, "cordond: stopping %s, whose providers cannot be read\n",
                json_get_string(box->record, "name"));
        box_stop(box, "stopped", 0);
        return;
    }
    if (delivery_revise(box->node, json_object_get(box->recipe, "providers"), box->record)) {
        record_enforced(box->record, NULL);
        record_revision(box);
    }
    box_sync(box);
}

void delivery_refresh(struct node *node)
{
    struct box *box;
    LIST_FOREACH (box, &node->running, entry)
        if (json_object_get(box->record, "providers") && !box->verdict)
            refresh(box);
}

/* Waiting for supervisors */

static bool concerns(const struct confirmation *confirmation, const json_t *record)
{
    if (confirmation->provider)
        return json_object_get(json_object_get(record, "providers"), confirmation->provider);
    return !confirmation->sandbox ||
           strcasecmp(confirmation->sandbox, json_get_string(record, "name")) == 0;
}

/* The name of a sandbox that has yet to load a change, or NULL. */
static const char *laggard(const struct confirmation *confirmation)
{
    const struct box *box;
    LIST_FOREACH (box, &confirmation->client->node->running, entry)
        if (concerns(confirmation, box->record) && !box_is_in_sync(box))
            return json_get_string(box->record, "name");
    return NULL;
}

static void forget_confirmation(struct client *client)
{
    struct confirmation *confirmation = move_ptr(&client->state);
    LIST_REMOVE(confirmation, entry);
    event_free(confirmation->patience);
    json_decref(confirmation->answer);
    free(confirmation->provider);
    free(confirmation->sandbox);
    free(confirmation);
}

static void on_patience_lost(evutil_socket_t fd, short what, void *arg)
{
    const struct confirmation *confirmation = arg;
    const char *name = laggard(confirmation);
    struct error err;
    error_set(&err, confirmation->provider ? "provider_unconfirmed" : "hold_unconfirmed",
              "the change to %s is stored, but %s has not loaded it in %d s",
              confirmation->provider ?: "the hold", name, PATIENCE_SECONDS);
    error_set_hint(&err, "its supervisor may be suspended; `cordon inspect %s` shows when it has",
                   name);
    client_refuse(confirmation->client, &err);
}

void delivery_settle(struct node *node)
{
    for (struct confirmation *at = LIST_FIRST(&node->confirmations), *next; at; at = next) {
        next = LIST_NEXT(at, entry);
        if (!laggard(at))
            client_reply(at->client, at->answer);
    }
}

static void confirm(struct client *client, const char *provider, const char *sandbox,
                    json_t *answer)
{
    struct confirmation *confirmation = xnew(struct confirmation);
    *confirmation = (struct confirmation){
        .client = client,
        .provider = provider ? xstrdup(provider) : NULL,
        .sandbox = sandbox ? xstrdup(sandbox) : NULL,
        .answer = json_incref(answer),
        .patience = loop_timer(client->node->loop, on_patience_lost, confirmation),
    };
    event_add(confirmation->patience, &(struct timeval){ PATIENCE_SECONDS });
    LIST_INSERT_HEAD(&client->node->confirmations, confirmation, entry);
    client->state = confirmation;
    client->forget = forget_confirmation;
    delivery_settle(client->node);
}

void delivery_answer_when_loaded(struct client *client, const char *name, json_t *answer)
{
    confirm(client, name, NULL, answer);
}

void delivery_answer_when_in_sync(struct client *client, const char *name, json_t *answer)
{
    confirm(client, NULL, name, answer);
}

/* The other ways in */

/* The name of a provider whose secret is in `text`, or NULL. One that is attached comes first. */
static const char *whose_secret(const struct node *node, const json_t *attached, const char *text)
{
    size_t i;
    const char *name, *found = NULL;
    const json_t *provider, *secret;
    json_object_foreach (node->providers, name, provider) {
        json_array_foreach (json_object_get(provider, "secrets"), i, secret) {
            const char *value = json_get_string(secret, "value");
            if (value && strstr(text, value) && (!found || json_object_get(attached, name)))
                found = name;
        }
    }
    return found;
}

static bool screen_word(const struct node *node, const char *member, const char *word,
                        const json_t *attached, struct strv *notices, struct error *err)
{
    bool is_variable = strcmp(member, "command") != 0;
    const char *value = is_variable ? strchrnul(word, '=') : word;
    const char *provider = whose_secret(node, attached, value);
    if (!provider)
        return true;
    scoped_free char *variable = xstrndup(word, (size_t)(value - word));
    if (strcmp(member, "passed_env") == 0 && !json_object_get(attached, provider)) {
        scoped_free char *notice =
            xasprintf("--env %s gives the sandbox the real secret of the provider %s; with "
                      "--provider %s instead it would stay outside",
                      variable, provider, provider);
        strv_add_owned(notices, text_escaped(notice));
        return true;
    }
    error_set(err, "secret_exposed", "%s%s holds the real secret of the provider %s",
              is_variable ? "the variable " : "the command", variable, provider);
    return fail_hint(err,
                     is_variable ? "leave that --env out: --provider %s sets a placeholder"
                                 : "use --provider %s, and quote the variable so that a shell "
                                   "inside expands it: sh -c '... $VARIABLE'",
                     provider);
}

bool delivery_screen(const struct node *node, const json_t *request, const json_t *attached,
                     struct strv *notices, struct error *err)
{
    static const char *const members[] = { "command", "env", "passed_env" };
    for (size_t m = 0; json_object_size(node->providers) > 0 && m < ARRAY_LEN(members); m++) {
        const json_t *words = json_object_get(request, members[m]);
        for (size_t i = 0; i < json_array_size(words); i++) {
            scoped_wiped char *word = json_to_bytes(json_array_get(words, i));
            if (word && !screen_word(node, members[m], word, attached, notices, err))
                return false;
        }
    }
    return true;
}
