/* What an outpost needs of the native driver, besides its interface. */
#pragma once

#include "driver/driver.h"

/* A place with nothing built ahead. Attaching it waits for no supervisor. */
must_check struct place *native_begin(const struct layout *layout, struct error *err);
