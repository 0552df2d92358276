#include "supervisor/identity.h"

struct identity {
    struct verifier *verifier;
};

struct verifier *identity_verifier(struct supervisor *sup)
{
    return sup->identity ? sup->identity->verifier : NULL;
}

bool identity_on_frame(struct supervisor *sup, struct frame *frame)
{
    return false;
}
