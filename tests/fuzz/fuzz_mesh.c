/* What a station reads about other places: a callee's answer, and the node's news. An answer takes
 * none of the workload's bytes, and no sandbox is ever known twice in one role. */
#include "fleet/mesh/state.h"
#include "sandbox/messages.h"

static void check_answer(struct cursor input)
{
    struct error why;
    struct cursor rest = input, head = input;
    int error = 0;
    uint32_t len = 0;
    enum answer answer = answer_read(&rest, &error, &why);
    (void)!cursor_u32(&head, &len);
    if (input.len - rest.len != (answer == ANSWER_ACCEPTED ? sizeof len + len : 0) ||
        (answer == ANSWER_INCOMPLETE && head.len >= MESH_MAX_ANSWER) ||
        (answer == ANSWER_REFUSED) != (error == EACCES || error == ECONNREFUSED))
        abort();
}

static void introduce(void *owner, bool other_calls, const char *name, const char *identity,
                      int wire)
{
    close(wire);
}

static void check_contacts(const struct mesh *mesh)
{
    const struct contact *one;
    LIST_FOREACH (one, &mesh->contacts, entry) {
        if (one->retired || (one->role == MESH_CALLEE && !one->address[0]))
            abort();
        for (const struct contact *other = one; (other = LIST_NEXT(other, entry));)
            if (other->role == one->role && strcmp(other->name, one->name) == 0)
                abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct mesh *mesh;
    struct error err;
    struct cursor input = { (const char *)data, size };
    check_answer(input);

    mesh = mesh ?: mesh_new(event_base_new(), NULL, introduce, NULL, &err);
    (void)!mesh_hear(mesh, input);
    check_contacts(mesh);
    if (!mesh_hear(mesh, NUMBERS(MESH_ROSTER)) || !LIST_EMPTY(&mesh->contacts))
        abort();
    return 0;
}
