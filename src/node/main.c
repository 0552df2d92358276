#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sysexits.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/loop.h"
#include "base/reserve.h"
#include "base/text.h"
#include "node/box.h"
#include "node/daemon.h"
#include "node/pool.h"
#include "node/providers.h"
#include "node/receipts.h"
#include "node/recovery.h"
#include "node/server.h"
#include "node/ssh_agent.h"
#include "node/store.h"
#include "node/store_salvage.h"
#include "node/web/loopback.h"

enum {
    READY_FD = 3, /* see docs/api.md, "Starting the node" */
    IDLE_SECONDS = 120,
    BURST_GAP_MS = 10,
    KEPT_HEAP = 1 << 20,
    /* Long enough for a short command to finish first, and have both of a small machine's cores. */
    CHORES_DELAY_US = 4000,
};

void node_stir(struct node *node)
{
    event_add(node->idle, &(struct timeval){ IDLE_SECONDS });
    if (!event_pending(node->chores, EV_TIMEOUT, NULL))
        event_add(node->chores, &(struct timeval){ 0, CHORES_DELAY_US });
}

void node_note_launch(struct node *node)
{
    /* In a burst, the best time to replace a spare is now, before the next client has started. */
    int64_t now = clock_ms(CLOCK_MONOTONIC);
    if (now - node->last_launch < BURST_GAP_MS)
        event_active(node->chores, EV_TIMEOUT, 0);
    node->last_launch = now;
}

void node_leave(struct node *node)
{
    server_close(node);
    event_base_loopbreak(node->loop);
}

static void on_chores(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    struct error unheard; /* the launch that needs what is missing will try, and say why */
    bool more = pool_refill(node->pool);
    if (more && !node->next_files)
        node->next_files = box_files_create(node, &unheard);
    if (more || reserve_refill())
        event_add(node->chores, &(struct timeval){ 0 });
    else
        store_tidy(node->store);
}

/* A spare keeps its project's file system busy, so it goes even if the node must stay. */
static void on_idle(evutil_socket_t fd, short what, void *arg)
{
    struct node *node = arg;
    pool_empty(node->pool);
    if (!daemon_is_service() && !loopback_port() && node->clients == 0 &&
        LIST_EMPTY(&node->running))
        node_leave(node);
}

static bool terminated;

static void on_terminate(evutil_socket_t signal, short what, void *node)
{
    terminated = true;
    node_leave(node);
}

static bool start(struct node *node, struct error *err)
{
    host_keep_heap(KEPT_HEAP); /* or each launch would fault its memory in again */
    /* The default clock ticks too coarsely to keep the chores out of a launch. */
    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER);
    node->loop = event_base_new_with_config(config);
    event_config_free(config);
    if (!node->loop)
        return fail_errno(err, "node_failed", "cannot make an event loop");
    node->driver = &native_driver;
    TAILQ_INIT(&node->revisions);
    node->chores = loop_timer(node->loop, on_chores, node);
    node->idle = loop_timer(node->loop, on_idle, node);
    reserve_open(node->dirs.state);
    node->pool = pool_new(node->driver, err);
    if (!node->pool)
        return false;
    node->store = store_open(node->dirs.state, err);
    bool recovered = node->store && providers_load(node, err) && recovery_run(node, err);
    if (recovered)
        loopback_recover(node);
    return (recovered || store_salvage(node, err)) && server_open(node, err);
}

static int report_failure(const struct error *err, bool foreground)
{
    if (foreground) {
        scoped_free char *message = text_escaped(err->message), *hint = text_escaped(err->hint);
        fprintf(stderr, "cordond: %s (%s)\n  %s\n", message, err->code, hint);
        return EXIT_FAILURE;
    }
    scoped_json json_t *body = json_pack("{s:o}", "error", json_from_error(err));
    json_dumpfd(body, READY_FD, JSON_COMPACT);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], SSH_RELAY_ARGUMENT) == 0)
        return ssh_relay_main();
    bool foreground = argc == 2 && strcmp(argv[1], "--foreground") == 0;
    if (argc > 1 && !foreground)
        return receipts_verify_main(argv + 1);
    static struct node node;
    struct error err;
    if (!foreground && fcntl(READY_FD, F_SETFD, FD_CLOEXEC) < 0) {
        fputs("cordond is started by `cordon` when it is needed, or by `cordon node start`.\n"
              "A service manager runs `cordond --foreground`.\n",
              stderr);
        return EXIT_FAILURE;
    }
    if (!dirs_find(&node.dirs, &err))
        return report_failure(&err, foreground);
    enum daemon_role role = daemon_enter(&node.dirs, foreground, &err);
    if (role == DAEMON_NOT_NEEDED)
        return EXIT_SUCCESS;
    if (role == DAEMON_FAILED || !start(&node, &err))
        return report_failure(&err, foreground);
    if (!foreground)
        close(READY_FD);

    struct event *terminate = evsignal_new(node.loop, SIGTERM, on_terminate, &node);
    event_add(terminate, NULL);
    node_stir(&node);
    event_base_dispatch(node.loop);

    boxes_settle(&node);
    if (node.next_files)
        box_files_discard(node.next_files);
    store_close(node.store);
    /* The lock, the spares and the clients that await this all go at once. */
    _exit(!terminated && daemon_was_upgraded() ? EX_TEMPFAIL : EXIT_SUCCESS);
}
