/* SUPERVISOR_IDENTITY is what verifier_load takes. It comes again with each renewal. */
#include "supervisor/identity.h"

#include "base/alloc.h"

struct identity {
    struct verifier *verifier;
};

struct verifier *identity_verifier(struct supervisor *sup)
{
    return sup->identity ? sup->identity->verifier : NULL;
}

/* One that cannot be loaded may have withdrawn a trust domain, so the sandbox cannot go on. */
bool identity_on_frame(struct supervisor *sup, struct frame *frame)
{
    struct error err;
    if (sup->spiffe_id && !sup->identity) {
        sup->identity = xnew(struct identity);
        sup->identity->verifier = verifier_new(sup->spiffe_id);
    }
    bool refused = sup->identity && !verifier_load(sup->identity->verifier, frame->body, &err);
    explicit_bzero((char *)frame->body.data, frame->body.len);
    if (refused)
        supervisor_fail(sup, &err);
    return true;
}
