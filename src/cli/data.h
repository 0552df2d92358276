/* The files of data/, built into the program. */
#pragma once

#include "compiler/builtin.h"

extern const struct builtin cli_data[];
