#include "policy/limits.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/amount.h"
#include "policy/schema.h"

#define MIB (UINT64_C(1) << 20)
#define MAX_SIZE (UINT64_C(65536) << 30)

const char *const limit_names[LIMIT_COUNT] = { "cpu", "memory", "pids", "tmp" };

/* Cores, or thousandths of one with an `m`, as Kubernetes has them. */
static uint64_t parse_cores(const char *text)
{
    uint64_t amount;
    if (!amount_read(&text, &amount))
        return 0;
    if (strcasecmp(text, "m") == 0)
        return amount % 1000 == 0 ? amount / 1000 : 0;
    return *text ? 0 : amount;
}

static uint64_t parse_count(const char *text)
{
    uint64_t count;
    return text_to_number(text, UINT32_MAX, &count) ? count : 0;
}

/* The kernel takes no quota below 1 ms in 100 and no more than 2^22 pids. A command on a terminal
 * needs two processes. */
static const struct {
    uint64_t (*parse)(const char *text);
    uint64_t min, max;
    const char *range, *hint;
} kinds[LIMIT_COUNT] = {
    [LIMIT_CPU] = { parse_cores, 10, 4096000, "a number of cores from 0.01 to 4096",
                    "write a number such as 2 or 0.5" },
    [LIMIT_MEMORY] = { amount_of_bytes, 4 * MIB, MAX_SIZE, "a size from 4Mi to 65536Gi",
                       "write a whole number of Mi or Gi, such as 512Mi or 4Gi" },
    [LIMIT_PIDS] = { parse_count, 2, 1 << 22, "a whole number from 2 to 4194304",
                     "write a number such as 512; each thread counts" },
    [LIMIT_TMP] = { amount_of_bytes, MIB, MAX_SIZE, "a size from 1Mi to 65536Gi",
                    "write a whole number of Mi or Gi, such as 512Mi or 4Gi" },
};

static bool parse(enum limit limit, const char *text, uint64_t *ret)
{
    *ret = kinds[limit].parse(text);
    return *ret >= kinds[limit].min && *ret <= kinds[limit].max;
}

bool limits_read(const char *key, const struct tree *value, enum limit *ret_limit,
                 uint64_t *ret_value, struct error *err)
{
    enum limit limit = 0;
    while (limit < LIMIT_TMP && strcasecmp(text_after(key, "--") ?: key, limit_names[limit]) != 0)
        limit++;
    *ret_limit = limit;
    return schema_text(key, value, err) &&
           (parse(limit, value->text, ret_value) ||
            fail_at(err, &value->at, kinds[limit].hint, "`%s` must be %s, not `%.200s`", key,
                    kinds[limit].range, value->text));
}

char *limits_spell(enum limit limit, uint64_t value)
{
    static const char *const units[] = { "", "Ki", "Mi", "Gi" };
    if (limit == LIMIT_CPU && value % 1000 != 0)
        return xasprintf("%" PRIu64 "m", value);
    if (limit == LIMIT_CPU || limit == LIMIT_PIDS)
        return xasprintf("%" PRIu64, limit == LIMIT_CPU ? value / 1000 : value);
    size_t unit = 0;
    for (; unit + 1 < ARRAY_LEN(units) && value % 1024 == 0; unit++)
        value /= 1024;
    return xasprintf("%" PRIu64 "%s", value, units[unit]);
}

void limits_write(const uint64_t values[LIMIT_COUNT], json_t *section)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        scoped_free char *text = values[limit] ? limits_spell(limit, values[limit]) : NULL;
        if (text)
            json_object_set_new(section, limit_names[limit], json_string(text));
    }
}

bool limits_load(const json_t *section, uint64_t ret[LIMIT_COUNT], struct error *err)
{
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const json_t *given = json_object_get(section, limit_names[limit]);
        if (given && !parse(limit, json_string_value(given) ?: "", &ret[limit]))
            return fail(err, "policy_invalid", "the effective limits.%s is not %s",
                        limit_names[limit], kinds[limit].range);
    }
    return true;
}

uint64_t limits_in_force(enum limit limit, uint64_t value)
{
    return value ?: limit == LIMIT_TMP ? LIMITS_DEFAULT_TMP : UINT64_MAX;
}
