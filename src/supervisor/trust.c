/* The sandbox's authority, and the files that make programs inside accept it. A spare does this
 * when its init asks, which keeps it off the start path. */
#include "sandbox/trust.h"

#include "base/text.h"
#include "sandbox/messages.h"
#include "supervisor/supervisor.h"
#include "tls/roots.h"

static void put_file(struct buf *body, const struct buf *content)
{
    buf_put_u32(body, (uint32_t)content->len);
    buf_add(body, content->data, content->len);
}

static bool send_files(struct supervisor *sup, const char *extra_roots, struct error *err)
{
    scoped_buf struct buf bundle = { 0 }, added = { 0 }, keystore = { 0 }, body = { 0 };
    buf_printf(&added, "%s%s", extra_roots, sup->tls ? tls_authority(sup->tls) : "");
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

bool trust_provide(struct supervisor *sup, const char *recipe, struct error *err)
{
    if (sup->trust_provided)
        return true;
    sup->trust_provided = true;
    const char *after_mark = text_after(recipe, TRUST_WITH_AUTHORITY);
    if (after_mark && !(sup->tls = tls_new(NULL, err)))
        return false;
    bool sent = send_files(sup, after_mark ?: recipe, err);
    inside_trim(sup);
    return sent;
}

/* Init's word decides only what its own sandbox trusts. Whom we trust comes from the node. */
bool trust_load(struct supervisor *sup, struct error *err)
{
    const char *extra_roots = json_get_string(sup->settings, "extra_ca_certs");
    bool terminates = policy_terminates(sup->policy);
    scoped_free char *recipe = trust_recipe(terminates, extra_roots);
    if (recipe && !trust_provide(sup, recipe, err))
        return false;
    if (terminates != (sup->tls != NULL))
        return fail(err, "policy_mismatch", "the sandbox was built to trust other authorities");
    if (sup->tls)
        tls_set_extra_roots(sup->tls, extra_roots);
    return true;
}
