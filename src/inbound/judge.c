#include "protocol/judge.h"
