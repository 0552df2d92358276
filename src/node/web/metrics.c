#include "node/web/metrics.h"

#include "node/approvals_inbox.h"
#include "node/box.h"
#include "node/web/journal.h"
#include "node/web/tally.h"
#include "proxy/approval/asks.h"

struct counter {
    const char *label; /* the last of a table is for all others */
    json_int_t count;
};

static struct counter ends[] = {
    { "exit" },  { "stopped" }, { "wall_time" }, { "memory" }, { "pids" },  { "relaunch" },
    { "drift" }, { "orphan" },  { "failed" },    { "lost" },   { "other" },
};

static struct counter settled[] = {
    { "approved" }, { "rejected" },  { "expired" }, { "allowed" },
    { "denied" },   { "cancelled" }, { "other" },
};

static struct {
    double seconds;
    json_int_t count;
} launch_buckets[] = { { 0.0005 }, { 0.001 }, { 0.0025 }, { 0.005 }, { 0.01 },
                       { 0.025 },  { 0.1 },   { 0.5 },    { 2.5 },   { 10 } };
static double launch_seconds;
static json_int_t timed_launches, launches, revisions, raised;

static const struct {
    const char *name, *member, *help;
    double unit;
} usages[] = {
    { "usage_cpu_seconds", "cpu_ms", "CPU time that the running sandboxes have used.", 0.001 },
    { "usage_memory_bytes", "memory_bytes", "Memory of the running sandboxes.", 1 },
    { "usage_processes", "processes", "Processes in the running sandboxes.", 1 },
    { "usage_threads", "threads", "Threads in the running sandboxes.", 1 },
};

static void count_in(struct counter *counters, size_t len, const char *label)
{
    size_t i = 0;
    while (i < len - 1 && strcmp(counters[i].label, label ?: "") != 0)
        i++;
    counters[i].count++;
}

void metrics_count(const json_t *entry)
{
    const char *type = json_get_string(entry, "type") ?: "";
    launches += strcmp(type, SANDBOX_STARTED) == 0;
    revisions += strcmp(type, SANDBOX_REVISED) == 0;
    raised += strcmp(type, APPROVAL_RAISED) == 0;
    if (strcmp(type, SANDBOX_ENDED) == 0)
        count_in(ends, ARRAY_LEN(ends),
                 json_get_string(json_object_get(entry, "receipt"), "reason"));
    if (strcmp(type, APPROVAL_SETTLED) == 0)
        count_in(settled, ARRAY_LEN(settled), json_get_string(entry, "state"));
}

void metrics_time_launch(const struct client *client)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    double seconds = (double)(now.tv_sec - client->asked_at.tv_sec) +
                     (double)(now.tv_nsec - client->asked_at.tv_nsec) / 1e9;
    for (size_t i = 0; i < ARRAY_LEN(launch_buckets); i++)
        launch_buckets[i].count += seconds <= launch_buckets[i].seconds;
    launch_seconds += seconds;
    timed_launches++;
}

static void put_family(struct buf *out, const char *name, const char *type, const char *help)
{
    buf_printf(out, "# HELP cordon_%s %s\n# TYPE cordon_%s %s\n", name, help, name, type);
}

static void put_one(struct buf *out, const char *name, const char *type, const char *help,
                    double value)
{
    put_family(out, name, type, help);
    buf_printf(out, "cordon_%s %.15g\n", name, value);
}

static void put_counters(struct buf *out, const char *name, const char *help, const char *key,
                         const struct counter *counters, size_t len)
{
    put_family(out, name, "counter", help);
    for (size_t i = 0; i < len; i++)
        buf_printf(out, "cordon_%s{%s=\"%s\"} %lld\n", name, key, counters[i].label,
                   counters[i].count);
}

static void put_sandboxes(struct buf *out, const json_t *running)
{
    size_t count = json_array_size(running);
    put_family(out, "sandboxes", "gauge", "Sandboxes that the node has a record of.");
    buf_printf(out, "cordon_sandboxes{state=\"running\"} %zu\n", count);
    buf_printf(out, "cordon_sandboxes{state=\"stopped\"} %zu\n", tally_sandboxes() - count);
    put_counters(out, "ends_total", "Sandboxes that have ended.", "reason", ends, ARRAY_LEN(ends));
    put_one(out, "revisions_total", "counter", "Revisions of policies and of their providers.",
            (double)revisions);
    for (size_t i = 0; i < ARRAY_LEN(usages); i++) {
        json_int_t sum = 0;
        for (size_t j = 0; j < count; j++)
            sum += json_get_integer(json_object_get(json_array_get(running, j), "usage"),
                                    usages[i].member);
        put_one(out, usages[i].name, "gauge", usages[i].help, (double)sum * usages[i].unit);
    }
}

static void put_launches(struct buf *out)
{
    put_one(out, "launches_total", "counter", "Sandboxes that were started.", (double)launches);
    put_family(out, "launch_duration_seconds", "histogram",
               "From a launch request until its supervisor has it.");
    for (size_t i = 0; i < ARRAY_LEN(launch_buckets); i++)
        buf_printf(out, "cordon_launch_duration_seconds_bucket{le=\"%g\"} %lld\n",
                   launch_buckets[i].seconds, launch_buckets[i].count);
    buf_printf(out,
               "cordon_launch_duration_seconds_bucket{le=\"+Inf\"} %lld\n"
               "cordon_launch_duration_seconds_sum %.6f\n"
               "cordon_launch_duration_seconds_count %lld\n",
               timed_launches, launch_seconds, timed_launches);
}

static void put_approvals(struct buf *out, const json_t *approvals)
{
    const char *id;
    const json_t *approval;
    int pending = 0;
    json_object_foreach ((json_t *)approvals, id, approval)
        pending += approval_is(approval, "pending");
    put_one(out, "approvals_pending", "gauge", "Approvals that wait for a person.", pending);
    put_one(out, "approvals_raised_total", "counter", "Approvals that were asked for.",
            (double)raised);
    put_counters(out, "approvals_settled_total", "Approvals that were settled.", "state", settled,
                 ARRAY_LEN(settled));
}

static void put_decisions(struct buf *out)
{
    put_family(out, "decisions_total", "counter", "Decisions in the sandboxes' audit logs.");
    const struct tally_class *class = tally_classes();
    do
        buf_printf(out,
                   "cordon_decisions_total{class=\"%s\",verdict=\"allowed\"} %lld\n"
                   "cordon_decisions_total{class=\"%s\",verdict=\"denied\"} %lld\n",
                   class->name, class->allowed, class->name, class->denied);
    while (class ++->uid);
}

static void reply(struct client *client)
{
    struct error err;
    const struct box *box;
    scoped_json json_t *running = json_array();
    LIST_FOREACH (box, &client->node->running, entry)
        json_array_append_new(running, json_copy(box->record));
    boxes_add_usage(client->node, running);
    const json_t *approvals = inbox_all(client->node, &err);
    if (!approvals) {
        client_refuse(client, &err);
        return;
    }
    scoped_buf struct buf out = { 0 };
    put_family(&out, "build_info", "gauge", "The node's version.");
    buf_add_text(&out, "cordon_build_info{version=\"" CORDON_VERSION "\"} 1\n");
    put_sandboxes(&out, running);
    put_launches(&out);
    put_approvals(&out, approvals);
    put_decisions(&out);
    client_reply_as(client, "text/plain; version=0.0.4; charset=utf-8", buf_view(&out));
}

bool metrics_get(const struct call *call, struct error *err)
{
    tally_await(call->client, reply);
    return true;
}
