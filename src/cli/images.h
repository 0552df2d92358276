/* cordon image ..., and unpacking what the node finds missing. */
#pragma once

#include "cli/args.h"

/* Whether `err` is the node's asking for an image. */
bool images_wanted(const struct error *err);

/* Unpacks the image that such an error names. If that fails, *err says why. */
must_check bool images_supply(struct error *err);

int command_image_pull(const struct args *args);
int command_image_list(const struct args *args);
int command_image_rm(const struct args *args);
