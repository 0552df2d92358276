/* The sandbox's authority, and the files that make programs inside accept it. A spare does this
 * when its init asks, which keeps it off the start path. */
#include "sandbox/trust.h"

#include <sys/timerfd.h>

#include "base/alloc.h"
#include "base/loop.h"
#include "base/text.h"
#include "sandbox/messages.h"
#include "supervisor/inside.h"
#include "tls/roots.h"

enum {
    RENEWAL_SECONDS = 24 * 60 * 60,
};

static void put_file(struct buf *body, const struct buf *content)
{
    buf_put_u32(body, (uint32_t)content->len);
    buf_add(body, content->data, content->len);
}

static bool send_files(struct supervisor *sup, struct error *err)
{
    scoped_buf struct buf bundle = { 0 }, added = { 0 }, keystore = { 0 }, body = { 0 };
    buf_printf(&added, "%s%s", sup->roots_inside, sup->tls ? tls_authority(sup->tls) : "");
    roots_read_host(&bundle);
    buf_printf(&bundle, "\n%s", added.data);
    if (!roots_to_keystore(buf_view(&bundle), &keystore))
        return fail(err, "sandbox_failed", "cannot make a keystore for Java: OpenSSL has no SHA-1");
    put_file(&body, &bundle);
    put_file(&body, &added);
    put_file(&body, &keystore);
    sup->trust_in_flight = true;
    inside_tell(sup, INIT_TRUST, buf_view(&body), -1);
    return true;
}

/* By the calendar, as certificates are: the loop's own clock stands still while the machine sleeps.
 * Setting the date also ends the wait (timerfd_create(2)). */
static bool await_renewal(int timer)
{
    struct itimerspec when = { .it_value.tv_sec = time(NULL) + RENEWAL_SECONDS };
    return timerfd_settime(timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL) == 0;
}

/* After a failure, what is inside has weeks left for another try. */
static void on_renewal(evutil_socket_t timer, short what, void *arg)
{
    struct supervisor *sup = arg;
    struct error unheard;
    await_renewal(timer);
    if (tls_renew(sup->tls) && send_files(sup, &unheard))
        inside_trim(sup);
}

static bool make_authority(struct supervisor *sup, struct error *err)
{
    if (!(sup->tls = tls_new(NULL, err)))
        return false;
    int timer = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    return (timer >= 0 && await_renewal(timer) &&
            event_add(loop_event(sup->loop, timer, EV_READ | EV_PERSIST, on_renewal, sup), NULL) ==
                0) ||
           fail_errno(err, "sandbox_failed",
                      "cannot set the timer that renews the sandbox's authority");
}

bool trust_provide(struct supervisor *sup, const char *recipe, struct error *err)
{
    if (sup->trust_provided)
        return true;
    sup->trust_provided = true;
    const char *after_mark = text_after(recipe, TRUST_WITH_AUTHORITY);
    if (after_mark && !make_authority(sup, err))
        return false;
    sup->roots_inside = xstrdup(after_mark ?: recipe);
    bool sent = send_files(sup, err);
    inside_trim(sup);
    return sent;
}

/* Init's word decides only what its own sandbox trusts. Whom we trust comes from the node. */
bool trust_load(struct supervisor *sup, struct error *err)
{
    const char *extra_roots = json_get_string(sup->settings, "extra_ca_certs");
    bool wanted = policy_terminates(sup->policy) || json_get_bool(sup->settings, "authority");
    scoped_free char *recipe = trust_recipe(wanted, extra_roots);
    if (recipe && !trust_provide(sup, recipe, err))
        return false;
    if (wanted != (sup->tls != NULL))
        return fail(err, "policy_mismatch", "the sandbox was built to trust other authorities");
    if (sup->tls)
        tls_set_extra_roots(sup->tls, extra_roots);
    return true;
}

/* Programs learn where the files are from their environment, so none can be told later. */
bool trust_prepare(const struct supervisor *sup, const struct policy *next, struct error *err)
{
    if (sup->tls || !policy_terminates(next))
        return true;
    error_set(err, "relaunch_required",
              "%s was started without a certificate authority, so it cannot inspect HTTPS",
              sup->name);
    return fail_hint(err, "add --relaunch; a sandbox that is named or detached, or has a terminal, "
                          "needs none");
}
