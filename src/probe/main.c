/* cordon-probe: the escape suite's runner, and the probes that it runs. See docs/doctor.md. */
#include <stdio.h>
#include <string.h>

#include "probe/suite.h"
#include "probe/trial.h"

static int usage(void)
{
    fputs("Run the escape suite with `cordon doctor --escape`, or:\n"
          "  cordon-probe suite [--json] CORDON [RUN-OPTION...]\n"
          "  cordon-probe NAME ARGUMENT...\n",
          stderr);
    return 125;
}

static int argument_count(const struct probe *probe)
{
    int count = 0;
    while (probe->args[count])
        count++;
    return count;
}

int main(int argc, char **argv)
{
    if (argc >= 3 && strcmp(argv[1], "suite") == 0) {
        bool json = strcmp(argv[2], "--json") == 0;
        char **rest = argv + 2 + json;
        return rest[0] ? suite_run(rest[0], rest + 1, json) : usage();
    }
    if (argc == 2 && strcmp(argv[1], "admit") == 0)
        return suite_admit(STDERR_FILENO + 1);
    if (argc == 3 && strcmp(argv[1], FORBIDDEN_WORD) == 0)
        _exit(!try_write(argv + 2));
    const struct probe *probe = argc >= 2 ? probe_find(argv[1]) : NULL;
    if (!probe || argc - 2 != argument_count(probe))
        return usage();
    trial_perform(probe, argv + 2);
}
