# Warnings, hardening and optimisation. scripts/check-binary.sh checks the result.
include(CheckCCompilerFlag)
include(CheckPIESupported)

check_pie_supported()
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-std=gnu17 -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wundef -fstack-protector-strong)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed,--gc-sections)

set(CMAKE_C_FLAGS_RELEASE "-O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2")
# Each processor has only some of these. clang merely warns of one that it ignores.
set(CMAKE_REQUIRED_FLAGS -Werror)
foreach(flag -fstack-clash-protection -fcf-protection=full -mbranch-protection=standard)
  string(MAKE_C_IDENTIFIER "has${flag}" supported)
  check_c_compiler_flag(${flag} ${supported})
  if(${supported})
    string(APPEND CMAKE_C_FLAGS_RELEASE " ${flag}")
  endif()
endforeach()
unset(CMAKE_REQUIRED_FLAGS)

# Code that mostly waits for a server, a child or a reader is compiled for size.
if(CMAKE_BUILD_TYPE STREQUAL Release)
  file(GLOB_RECURSE cold_sources CONFIGURE_DEPENDS src/cli/*.c src/diagnose/*_rules.c src/exporter/*.c src/image/*.c
       src/install/*.c src/job/*.c src/platform/*.c src/qualify/*.c src/report/*.c src/top/*.c)
  set_source_files_properties(${cold_sources} PROPERTIES COMPILE_OPTIONS -Os)
endif()

if(ROCREADY_WERROR)
  add_compile_options(-Werror)
endif()
if(ROCREADY_SANITIZE)
  add_compile_definitions(ROCREADY_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()
if(ROCREADY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()
