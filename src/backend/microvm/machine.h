/* What a guest is made of: the host's programs and kernel, as node.yaml's options choose them. */
#pragma once

#include "base/json.h"

struct machine {
    char *qemu, *file_server; /* real paths beneath /usr, which is all that they will see */
    char *kernel;
    struct strv modules; /* the files of those that the kernel needs, and has not built in */
    bool kvm;
    uint64_t memory_bytes, cpus;
};

/* Fails with driver_unavailable if something is missing. Free `ret` either way. */
must_check bool machine_find(const json_t *options, struct machine *ret, struct error *err);

/* Sizes it for `limits` of docs/driver-contract.md, which the outpost enforces within. */
void machine_fit(struct machine *machine, const json_t *limits);
