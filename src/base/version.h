/* The release. CMake and pyproject.toml read it from here. */
#pragma once

#define ROCREADY_VERSION "0.2.0"
