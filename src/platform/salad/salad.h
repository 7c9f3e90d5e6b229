/* SaladCloud: a job is a container group of one replica, on somebody's PC under WSL2. */
#pragma once

#include "platform/platform.h"

int salad_survey(struct arena *arena, struct launch *launch, struct facts *facts, struct error *err);
