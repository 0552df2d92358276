/* An image as the root. It is shared and lacks the places to mount on, so it becomes the lower
 * layer of an overlay whose upper one is a tmpfs. Init alone writes to that, until the seal. */
#pragma once

#include "base/scope.h"

/* Gives the overlay, attached nowhere; or -1 and errno. Uses the present root, an empty tmpfs, as
 * its scaffold. Borrows `image`. */
must_check int overlay_root_make(int image);
