/* The two files that a guest boots from. They are made once, and kept in the driver's directory. */
#pragma once

#include "backend/microvm/machine.h"

#define BOOT_KERNEL "kernel"
#define BOOT_INITRAMFS "initramfs"

/* Gives the real path of a directory that holds both. */
must_check char *boot_prepare(const struct machine *machine, const char *directory,
                              const char *programs, struct error *err);
