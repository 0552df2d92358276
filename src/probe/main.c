/* cordon-probe: the escape suite's runner, and the probes that it runs. See docs/security.md. */
#include <stdio.h>
#include <string.h>

#include "probe/series.h"
#include "probe/suite.h"
#include "probe/trial.h"

static int usage(void)
{
    fputs("Run the escape suite with `cordon doctor --escape`, or:\n"
          "  cordon-probe suite [--json] [--series] CORDON [RUN-OPTION...]\n"
          "  cordon-probe NAME ARGUMENT... [NAME ARGUMENT...]...\n",
          stderr);
    return 125;
}

static bool take_flag(char ***words, const char *flag)
{
    bool given = **words && strcmp(**words, flag) == 0;
    *words += given;
    return given;
}

int main(int argc, char **argv)
{
    if (argc >= 3 && strcmp(argv[1], "suite") == 0) {
        char **rest = argv + 2;
        bool json = take_flag(&rest, "--json");
        bool in_series = take_flag(&rest, "--series");
        return rest[0] ? suite_run(rest[0], rest + 1, json, in_series) : usage();
    }
    if (argc == 2 && strcmp(argv[1], "admit") == 0)
        return suite_admit(STDERR_FILENO + 1);
    if (argc == 3 && strcmp(argv[1], FORBIDDEN_WORD) == 0)
        _exit(!try_write(argv + 2));
    if (argc >= 2)
        series_perform(argv + 1);
    return usage();
}
