/* Which entries speak for a caller, and what they say of an operation. */
#include <string.h>

#include "base/alloc.h"
#include "policy/glob.h"
#include "policy/inbound/loaded.h"
#include "policy/inbound/spellings.h"

struct admission {
    const struct inbound_policy *policy;
    const struct service *service;
    bool has_entries;
    const struct audience *granting; /* the most specific of those that do */
    const struct audience **audiences;
    size_t count;
};

static bool speaks_for(const struct audience *audience, struct cursor caller)
{
    struct cursor ending = audience->ending;
    return caller.len >= ending.len &&
           memcmp(caller.data + caller.len - ending.len, ending.data, ending.len) == 0 &&
           glob_matches(audience->caller, caller.data, '/');
}

static void find_audiences(struct admission *admission, const struct inbound_policy *policy,
                           struct cursor caller)
{
    scoped_free size_t *best = xcalloc(policy->part_count + 1, sizeof *best);
    size_t count = 0;
    for (const struct index_item *item =
             index_find(&policy->audiences, caller, (struct cursor){ 0 });
         item; item = item->parent) {
        const struct audience *audience = item->value;
        if (audience->protocol != admission->service->protocol ||
            audience->specificity < best[audience->part] || !speaks_for(audience, caller))
            continue;
        best[audience->part] = audience->specificity;
        admission->audiences = xreallocarray(admission->audiences, count + 1, sizeof(void *));
        admission->audiences[count++] = audience;
    }
    for (size_t i = 0; i < count; i++) {
        const struct audience *audience = admission->audiences[i], *granting = admission->granting;
        if (audience->specificity < best[audience->part])
            continue;
        admission->audiences[admission->count++] = audience;
        if (!audience->only_denies && (!granting || audience->specificity > granting->specificity))
            admission->granting = audience;
    }
}

struct admission *admission_new(const struct inbound_policy *policy, const struct service *service,
                                const char *caller)
{
    struct admission *admission = xnew(struct admission);
    admission->policy = policy;
    admission->service = service;
    admission->has_entries = inbound_has_entries(policy);
    if (admission->has_entries)
        find_audiences(admission, policy, cursor_of(caller));
    return admission;
}

void admission_free(struct admission *admission)
{
    if (admission)
        free(admission->audiences);
    free(admission);
}

const struct service *admission_service(const struct admission *admission)
{
    return admission->service;
}

const struct inbound_policy *admission_policy(const struct admission *admission)
{
    return admission->policy;
}

bool admission_has_entries(const struct admission *admission)
{
    return admission->has_entries;
}

struct admission_verdict admission_admit(const struct admission *admission)
{
    const struct audience *granting = admission->granting;
    if (!admission->has_entries)
        return (struct admission_verdict){ true, "services", "default",
                                           "is allowed: there is no inbound_policy" };
    if (!granting)
        return (struct admission_verdict){
            false, "inbound_policy", "default",
            "is refused: no entry names this caller with this service's protocol"
        };
    return (struct admission_verdict){ true, granting->rule, granting->layer,
                                       "is allowed to a caller who has an entry" };
}

struct search {
    const struct operation *operation;
    conditions_judge *apply;
    bool denies, by_name;
    const struct permit *near; /* one that failed only for its conditions */
};

/* A deny also holds in another letter case and with a final slash, for servers that miss them. */
static const struct permit *find_permit(const struct audience *audience, struct search *search)
{
    const struct operation *operation = search->operation;
    unsigned flags = search->denies ? PATTERN_LOOSE : 0;
    for (const struct index_item *item =
             index_find(search->denies ? &audience->deny : &audience->allow, operation->name,
                        operation->target);
         item; item = item->parent) {
        const struct permit *permit = item->value;
        const struct operation_pattern *pattern = &permit->operation;
        if ((search->by_name && !pattern->by_name) ||
            !pattern_matches(&pattern->method, operation->name, flags) ||
            (pattern->target.count > 0 &&
             !pattern_matches(&pattern->target, operation->target, flags)))
            continue;
        if (permit->conditions.count == 0 ||
            search->apply(&permit->conditions, operation->arguments))
            return permit;
        search->near = permit;
    }
    return NULL;
}

/* Fills the verdict from the permit that applies, or else from one that nearly does. */
static bool search_audiences(const struct admission *admission, struct search *search,
                             struct admission_verdict *verdict)
{
    for (size_t i = 0; i < admission->count; i++) {
        const struct audience *audience = admission->audiences[i];
        search->near = NULL;
        const struct permit *found = find_permit(audience, search);
        const struct permit *named = found ?: search->near;
        if (named)
            *verdict = (struct admission_verdict){ false, named->rule, audience->layer,
                                                   .matcher = named->written };
        if (found)
            return true;
    }
    return false;
}

static bool is_denied(const struct admission *admission, const struct operation *operation,
                      conditions_judge *apply, struct admission_verdict *verdict)
{
    if (search_audiences(admission, &(struct search){ operation, apply, true }, verdict))
        return true;
    if (cursor_empty(&operation->target) ||
        !memchr(operation->target.data, ':', operation->target.len))
        return false;
    for (unsigned how = 0; how < SPELLING_COUNT; how++) {
        scoped_buf struct buf uri = { 0 };
        struct operation other = *operation;
        if (!spelling_write(operation->target, how, &uri))
            continue;
        other.target = buf_view(&uri);
        if (search_audiences(admission, &(struct search){ &other, apply, true }, verdict))
            return true;
    }
    return false;
}

static struct admission_verdict conclude(struct admission_verdict verdict, bool allowed,
                                         const char *reason)
{
    verdict.allowed = allowed;
    verdict.reason = reason;
    return verdict;
}

struct admission_verdict admission_decide(const struct admission *admission,
                                          const struct operation *operation,
                                          conditions_judge *apply)
{
    struct admission_verdict admitted = admission_admit(admission), verdict;
    enum protocol protocol = admission->service->protocol;
    if (!admission->granting || protocol == PROTOCOL_TCP)
        return admitted;
    if (is_denied(admission, operation, apply, &verdict))
        return conclude(verdict, false, "is denied to this caller");

    bool by_name = operation_needs_name(protocol, operation);
    verdict = admitted;
    if (search_audiences(admission, &(struct search){ operation, apply, false, by_name }, &verdict))
        return conclude(verdict, true, "is allowed to this caller");
    if (operation_is_implied(protocol, operation))
        return admitted;
    return conclude(verdict, false,
                    verdict.matcher ? "is not allowed with these arguments"
                    : by_name       ? "is allowed only by name, since roots can widen access"
                                    : "is not among what this caller is allowed");
}

static bool apply_favourably(const struct conditions *conditions, struct cursor arguments)
{
    return !conditions->denies;
}

bool admission_may_use(const struct admission *admission, const char *name, struct cursor target)
{
    struct operation operation = { OPERATION_CALL, cursor_of(name), target };
    return admission_decide(admission, &operation, apply_favourably).allowed;
}
