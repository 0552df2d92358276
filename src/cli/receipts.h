/* `cordon receipts` with --verify, --export or --from. */
#pragma once

#include "cli/args.h"

int receipts_prove(const struct args *args);
