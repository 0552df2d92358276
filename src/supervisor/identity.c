/* SUPERVISOR_IDENTITY is what verifier_load takes. It comes again with each renewal. */
#include <string.h>

#include "identity/verify.h"
#include "supervisor/supervisor.h"

/* One that cannot be loaded may have withdrawn a trust domain, so the sandbox cannot go on. */
bool identity_on_frame(struct supervisor *sup, struct frame *frame)
{
    struct error err;
    if (sup->spiffe_id && !sup->verifier)
        sup->verifier = verifier_new(sup->spiffe_id);
    bool refused = sup->verifier && !verifier_load(sup->verifier, frame->body, &err);
    explicit_bzero((char *)frame->body.data, frame->body.len);
    if (refused)
        supervisor_fail(sup, &err);
    return true;
}
