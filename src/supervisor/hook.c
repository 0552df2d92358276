#include "supervisor/hook.h"

#include "base/alloc.h"
#include "supervisor/supervisor.h"

struct hook_watch {
    bool unheard;   /* the agent has tried to cache such settings, and called no hook since */
    bool displaced; /* a standby has run */
};

static const char displaced[] =
    "an organization's settings have replaced the agent's managed ones. Cordon's hook ran as an "
    "ordinary one, which the agent can switch off [hook_displaced]";
static const char silent[] =
    "the agent asked for its organization's settings, and then never ran Cordon's hook. If it "
    "began a session, they switched the hook off: tool rules did not bind, while the rules on "
    "commands, hosts and files did [hook_silent]";

static void record(const struct supervisor *sup, const char *kind, const char *title)
{
    scoped_json json_t *note =
        json_pack("{s:s, s:s, s:s}", "kind", kind, "rule", "hook", "title", title);
    audit_note(sup->audit, note);
}

static struct hook_watch *watch_of(struct supervisor *sup)
{
    return sup->hook = sup->hook ?: xnew(struct hook_watch);
}

void hook_on_call(void *owner, bool standby)
{
    struct supervisor *sup = owner;
    struct hook_watch *watch = watch_of(sup);
    if (standby && !watch->displaced)
        record(sup, "finding", displaced);
    *watch = (struct hook_watch){ .displaced = standby || watch->displaced };
}

bool hook_on_refusal(struct supervisor *sup, const char *path)
{
    const char *cache = sup->policy ? json_get_string(sup->policy->agent, "hook_cache") : NULL;
    if (!cache || strcmp(cache, path) != 0)
        return false;
    if (!watch_of(sup)->unheard)
        record(sup, "change", "refused a change to the agent's cache of remote settings");
    sup->hook->unheard = true;
    return true;
}

json_t *hook_conclude(struct supervisor *sup)
{
    if (!sup->hook || !sup->hook->unheard)
        return sup->hook && sup->hook->displaced ? json_string(displaced) : NULL;
    record(sup, "finding", silent);
    return json_string(silent);
}
