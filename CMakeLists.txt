cmake_minimum_required(VERSION 3.19)

file(STRINGS src/base/version.h version_line REGEX "define ROCREADY_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(rocready VERSION ${version} LANGUAGES NONE)

find_program(any_compiler NAMES cc gcc clang)
if(NOT any_compiler AND NOT CMAKE_C_COMPILER AND NOT DEFINED ENV{CC})
  message(FATAL_ERROR "rocready is compiled from C, and there is no compiler. On Debian or Ubuntu:\n"
                      "  sudo apt-get install gcc libc6-dev\n")
endif()
enable_language(C)

option(ROCREADY_SHARED_LIBS "Link the libraries dynamically, as a distribution would" OFF)
option(ROCREADY_WERROR "Treat warnings as errors" OFF)
option(ROCREADY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ROCREADY_TESTS "Build the C tests, which need cmocka" OFF)
option(ROCREADY_FUZZ "Build the fuzzers, which need clang and ROCREADY_SANITIZE" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set_property(GLOBAL PROPERTY TARGET_MESSAGES OFF)
set_property(GLOBAL PROPERTY RULE_MESSAGES OFF)
include(cmake/libraries.cmake)
include(cmake/flags.cmake)

file(GLOB_RECURSE embedded RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS
     data/*.tsv src/*.css src/*.sh src/cli/completions/* probe/*.py examples/*/job.yaml examples/*/*.py)
list(JOIN embedded "|" embedded_list)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DFILES=${embedded_list} -DOUTPUT=embedded_files.c
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS cmake/embed.cmake ${embedded}
  VERBATIM)

file(GLOB_RECURSE sources RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS src/*.c)
# Objects of each program, not of the archive, so that the linker has their definitions before a library asks for them.
set(early_sources src/base/compat.c src/base/sqlite_modules.c)
list(REMOVE_ITEM sources src/cli/main.c src/cli/manual.c ${early_sources})
add_library(core STATIC ${sources} embedded_files.c)
target_include_directories(core PUBLIC src)
target_link_libraries(core PUBLIC ${libraries} m)
list(TRANSFORM early_sources PREPEND ${PROJECT_SOURCE_DIR}/)
target_sources(core INTERFACE ${early_sources})
target_link_options(core INTERFACE ${sqlite_wraps})

add_executable(rocready src/cli/main.c)
target_link_libraries(rocready core)
# See src/base/allocation.c.
target_link_options(rocready PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=strdup)

include(cmake/install.cmake)
include(cmake/package.cmake)

if(ROCREADY_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()

if(ROCREADY_TESTS OR ROCREADY_FUZZ)
  add_subdirectory(tests/fuzz)
endif()
