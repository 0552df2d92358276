#include "node/identity.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/host.h"
#include "base/loop.h"
#include "base/path.h"
#include "compiler/identity_settings.h"
#include "compiler/settings.h"
#include "credential/encode.h"
#include "node/identity_authority.h"
#include "node/identity_federation.h"
#include "node/mesh.h"
#include "node/placement/tether.h"
#include "policy/host.h"
#include "policy/inbound/inbound.h"
#include "supervisor/protocol.h"

enum {
    SETTLE_US = 50 * 1000, /* for a file that is being written */
    RETRY_SECONDS = 5,     /* after a failure, and where files cannot be watched */
    MAX_HOSTS = 128,
};

/* Exists while some sandbox needs an SVID, and until the next event after that. */
struct issuer {
    json_t *settings, *federated; /* as last read */
    struct event *alarm;          /* by the wall clock, which goes on while a laptop sleeps */
    time_t due;                   /* when that rings; 0 if it is not set */
    struct event *watch;          /* NULL if none can be had */
    struct event *look;
};

char *identity_of(const json_t *settings, const char *name)
{
    const char *prefix = json_get_string(json_object_get(settings, "identity"), "prefix");
    return xasprintf("%s%s", prefix ?: ID_DEFAULT_PREFIX, name);
}

json_t *identity_settings(const struct node *node, struct error *err)
{
    scoped_json json_t *settings = settings_load(&node->dirs, NULL, err);
    if (!settings)
        return NULL;
    return json_incref(json_object_get(settings, "identity")) ?: identity_settings_read(NULL, err);
}

bool identity_prepare(struct node *node, const struct policy *policy, struct error *err)
{
    size_t count;
    const struct service *services = inbound_services(policy->inbound, &count);
    while (count > 0 && services[count - 1].listen_port == 0)
        count--;
    if (count == 0)
        return true;
    scoped_json json_t *settings = identity_settings(node, err);
    if (!settings)
        return false;
    scoped_signer struct signer signer = { 0 };
    if (!signer_open(node, settings, json_get_string(settings, "prefix"), &signer, err))
        return false;
    if (signer.rotated)
        identity_deliver_all(node);
    json_decref(federation_read(settings, err));
    return !err->code[0];
}

static void complain(const struct error *err)
{
    fprintf(stderr, "cordond: %s: %s [%s]\n", err->file[0] ? err->file : "identity", err->message,
            err->code);
}

/* The names in a listener's certificate */

static void add_host(struct strv *hosts, const char *text)
{
    struct host host;
    if (hosts->len < MAX_HOSTS && host_parse(cursor_of(text), &host, NULL) &&
        !strv_contains(hosts, host.name))
        strv_add(hosts, host.name);
}

static void add_address(struct strv *hosts, const struct in6_addr *address)
{
    char text[ADDRESS_TEXT_SIZE];
    address_format(address, text);
    add_host(hosts, text);
    if (strcmp(text, "127.0.0.1") == 0 || strcmp(text, "::1") == 0)
        add_host(hosts, "localhost");
}

static void add_machine(struct strv *hosts)
{
    char name[HOST_NAME_SIZE] = "";
    if (gethostname(name, sizeof name - 1) == 0)
        add_host(hosts, name);
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return;
    for (const struct ifaddrs *at = all; at; at = at->ifa_next) {
        const void *any = at->ifa_addr;
        if (any && at->ifa_addr->sa_family == AF_INET6)
            add_address(hosts, &((const struct sockaddr_in6 *)any)->sin6_addr);
        if (any && at->ifa_addr->sa_family == AF_INET) {
            struct in6_addr address = address_from_v4(((const struct sockaddr_in *)any)->sin_addr);
            add_address(hosts, &address);
        }
    }
    freeifaddrs(all);
}

/* `listen` is ADDRESS:PORT. */
static void add_listener(struct strv *hosts, const char *listen)
{
    struct host host;
    const char *colon = strrchr(listen, ':');
    if (!colon || !host_parse((struct cursor){ listen, (size_t)(colon - listen) }, &host, NULL))
        return;
    if (strcmp(host.name, "0.0.0.0") == 0 || strcmp(host.name, "::") == 0)
        add_machine(hosts);
    else
        add_address(hosts, &host.address);
}

static void list_hosts(const json_t *record, const json_t *settings, struct strv *ret)
{
    scoped_free char *own = xasprintf("%s.cordon.internal", json_get_string(record, "name"));
    add_host(ret, own);
    size_t i;
    json_t *value;
    json_array_foreach (json_object_get(settings, "names"), i, value)
        add_host(ret, json_string_value(value));
    json_array_foreach (json_object_get(record, "services"), i, value)
        add_listener(ret, json_get_string(value, "listen") ?: "");
}

bool identity_listens(const struct box *box)
{
    size_t i;
    json_t *service;
    json_array_foreach (json_object_get(box->record, "services"), i, service)
        if (json_get_string(service, "listen"))
            return true;
    return false;
}

/* Delivering */

static bool is_due_svid(struct box *box)
{
    return (identity_listens(box) || mesh_includes(box)) && tether_may_confide(box);
}

static void ring_by(struct issuer *issuer, time_t due)
{
    if (issuer->due && issuer->due <= due)
        return;
    issuer->due = due;
    host_set_alarm(event_get_fd(issuer->alarm), due);
}

/* Whatever is federated, the sandbox's own trust domain has only this node's bundle. A station
 * deals with this node's sandboxes alone. */
static bool send_identity(const struct box *box, const struct signer *signer, struct error *err)
{
    struct issuer *issuer = box->node->issuer;
    time_t seconds = json_get_integer(json_object_get(issuer->settings, "lifetimes"), "sandbox");
    scoped_strv struct strv hosts = { 0 };
    scoped_svid struct svid svid = { 0 };
    scoped_json json_t *bundles = mesh_includes(box) ? json_object() : json_copy(issuer->federated);
    list_hosts(box->record, issuer->settings, &hosts);
    const char *id = json_get_string(box->record, "identity");
    if (json_object_set_new(bundles, signer->domain, signer_bundle(signer, NULL, err)) < 0 ||
        !signer_certify(signer, id, &hosts, seconds, &svid, err))
        return false;

    scoped_buf struct buf body = { .secret = true };
    bool written = base64_write_private_key(&body, svid.key);
    buf_put_string(&body, "");
    if (!written || !base64_write_certificate(&body, svid.certificate))
        return signer_fail("write a certificate", err);
    buf_put_string(&body, "");
    json_write(&body, bundles);
    buf_put_string(&body, "");
    if (mesh_includes(box))
        mesh_send_identity(box, buf_view(&body));
    else
        link_send_secret(box->link, SUPERVISOR_IDENTITY, buf_view(&body));
    ring_by(issuer,
            MIN(signer->now + seconds / 2, keys_next_rotation(&signer->keys, signer->lifetime)));
    return true;
}

/* True if that changed the bundle, which the other sandboxes then lack. */
static bool supply(const struct box *box)
{
    struct error err;
    struct issuer *issuer = box->node->issuer;
    scoped_signer struct signer signer = { 0 };
    const char *id = json_get_string(box->record, "identity");
    if (signer_open(box->node, issuer->settings, id, &signer, &err) &&
        send_identity(box, &signer, &err))
        return signer.rotated;
    complain(&err);
    ring_by(issuer, time(NULL) + RETRY_SECONDS);
    return false;
}

static void issuer_free(struct issuer *issuer)
{
    loop_close(&issuer->alarm);
    loop_close(&issuer->watch);
    event_free(issuer->look);
    json_decref(issuer->settings);
    json_decref(issuer->federated);
    free(issuer);
}

void identity_deliver_all(struct node *node)
{
    if (!node->issuer)
        return;
    node->issuer->due = 0;
    struct box *box;
    bool rotated = false;
    LIST_FOREACH (box, &node->running, entry)
        rotated |= is_due_svid(box) && supply(box);
    if (rotated) /* perhaps after the first had been supplied */
        ring_by(node->issuer, time(NULL));
    if (!node->issuer->due)
        issuer_free(move_ptr(&node->issuer));
}

/* Noticing changes */

static void watch_file(struct issuer *issuer, const char *path)
{
    if (!issuer->watch || !federation_watch(event_get_fd(issuer->watch), path))
        event_add(issuer->look, &(struct timeval){ RETRY_SECONDS });
}

static bool replace(json_t **held, json_t *read)
{
    scoped_json json_t *old = *held;
    *held = read;
    return !json_equal(old, read);
}

/* True if anything has changed. Each file is watched before it is read, so no change is missed.
 * While node.yaml is invalid, what it last said holds. */
static bool reread(struct node *node)
{
    struct error err;
    struct issuer *issuer = node->issuer;
    scoped_free char *node_yaml = path_join(node->dirs.config, "node.yaml");
    watch_file(issuer, node_yaml);
    json_t *settings = identity_settings(node, &err);
    if (!settings) {
        complain(&err);
        settings = json_incref(issuer->settings) ?: identity_settings_read(NULL, &err);
    }
    bool changed = replace(&issuer->settings, settings);

    const char *domain;
    json_t *path;
    json_object_foreach (json_object_get(settings, "federate"), domain, path)
        watch_file(issuer, json_string_value(path));
    changed |= replace(&issuer->federated, federation_read(settings, &err));
    if (changed && err.code[0])
        complain(&err);
    return changed;
}

static void on_look(evutil_socket_t fd, short what, void *node)
{
    if (reread(node))
        identity_deliver_all(node);
}

static void on_file_event(evutil_socket_t fd, short what, void *arg)
{
    struct issuer *issuer = arg;
    char events[4096];
    if (read(fd, events, sizeof events) > 0 && !event_pending(issuer->look, EV_TIMEOUT, NULL))
        event_add(issuer->look, &(struct timeval){ 0, SETTLE_US });
}

static void on_alarm(evutil_socket_t fd, short what, void *node)
{
    if (!host_alarm_rang(fd))
        return;
    reread(node);
    identity_deliver_all(node);
}

static struct event *listen_to(const struct node *node, int fd, event_callback_fn then, void *arg)
{
    struct event *event =
        fd < 0 ? NULL : loop_event(node->loop, fd, EV_READ | EV_PERSIST, then, arg);
    if (event)
        event_add(event, NULL);
    return event;
}

static struct issuer *issuer_new(struct node *node)
{
    int timer = host_alarm();
    if (timer < 0) {
        perror("cordond: cannot make a timer, so a listener will refuse every caller");
        return NULL;
    }
    struct issuer *issuer = xnew(struct issuer);
    issuer->alarm = listen_to(node, timer, on_alarm, node);
    issuer->watch = listen_to(node, host_watcher(), on_file_event, issuer);
    issuer->look = loop_timer(node->loop, on_look, node);
    return issuer;
}

void identity_deliver(struct box *box)
{
    struct node *node = box->node;
    if (!is_due_svid(box))
        return;
    node->issuer = node->issuer ?: issuer_new(node);
    if (node->issuer && (reread(node) || supply(box)))
        identity_deliver_all(node);
}
