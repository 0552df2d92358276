/* The contract, for the native driver. It has no policy of its own to keep or to list: the node
 * finds its orphans by their supervisors. */
#include "node/placement/placement.h"
#include "node/pool.h"

enum {
    DESTROY_MS = 2000, /* the kernel takes a few */
};

static const json_t *objects_of(const json_t *record)
{
    return json_object_get(record, "objects");
}

/* What this kernel lacks shows when the site is laid out. */
static bool admit(struct placement *placement, const json_t *inputs, struct error *err)
{
    return true;
}

static int create(struct placement *placement, const struct site *site, struct error *err)
{
    return pool_take(placement->node->pool, placement->layout, err);
}

static void describe(struct placement *placement, json_t *record, json_t *receipt)
{
    struct node *node = placement->node;
    json_object_set_new(record, "objects", pool_name_taken(node->pool) ?: json_null());
    json_object_set_new(receipt, "protections", node->driver->protections(placement->layout));
}

static int watch(struct placement *placement, const json_t *record)
{
    return placement->node->driver->watch(objects_of(record));
}

static void conclude(struct placement *placement, struct box *box)
{
    if (box)
        pool_expect(placement->node->pool, move_ptr(&placement->layout));
}

static void usage(struct node *node, json_t *records)
{
    size_t i;
    json_t *record;
    scoped_json json_t *objects = json_array();
    json_array_foreach (records, i, record)
        json_array_append(objects, (json_t *)objects_of(record) ?: json_null());
    scoped_json json_t *usages = node->driver->usage(objects);
    json_array_foreach (records, i, record)
        json_object_set(record, "usage", json_array_get(usages, i));
}

static bool end(struct node *node, const json_t *record)
{
    return node->driver->end_orphan(objects_of(record));
}

static int destroy(struct node *node, json_t *record)
{
    return node->driver->watch(objects_of(record));
}

static json_t *remains(const struct node *node, const json_t *record)
{
    return node->driver->remains(objects_of(record));
}

const struct contract local_contract = {
    .admit = admit,
    .create = create,
    .describe = describe,
    .watch = watch,
    .conclude = conclude,
    .usage = usage,
    .kill = end,
    .destroy = destroy,
    .destroy_ms = DESTROY_MS,
    .remains = remains,
};
