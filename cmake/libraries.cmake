# Finds the libraries, and sets `libraries` to their files in link order. They are static by default, so that the one
# program can be copied to any machine or mounted into any container.
set(libraries "")
set(missing_packages "")

# `names` lists what the library has been called. `package` is Debian's.
function(use_library names package)
  list(GET names 0 name)
  if(ROCREADY_SHARED_LIBS)
    set(found shared_library_${name})
  else()
    set(found library_${name})
    list(TRANSFORM names REPLACE "(.+)" "lib\\1.a")
  endif()
  find_library(${found} NAMES ${names})
  if(${found})
    set(libraries ${libraries} ${${found}} PARENT_SCOPE)
  else()
    set(missing_packages ${missing_packages} ${package} PARENT_SCOPE)
  endif()
endfunction()

use_library(jansson libjansson-dev)
use_library(yaml libyaml-dev)
use_library(sqlite3 libsqlite3-dev)
use_library(pcre2-8 libpcre2-dev)
use_library("msgpack-c;msgpackc" libmsgpack-dev)
use_library(archive libarchive-dev)
# libarchive's zip reader refers to these three.
use_library(nettle nettle-dev)
use_library(lzma liblzma-dev)
use_library(bz2 libbz2-dev)
use_library(zstd libzstd-dev)
use_library(event_extra libevent-dev)
use_library(event_core libevent-dev)
use_library(ncursesw libncurses-dev)
use_library(tinfo libncurses-dev)
use_library(md libmd-dev)
use_library(z zlib1g-dev)

# libcurl is loaded on first use, so only its headers are needed.
find_path(curl_headers curl/curl.h)
if(NOT curl_headers)
  list(APPEND missing_packages libcurl4-openssl-dev)
endif()

if(missing_packages)
  list(REMOVE_DUPLICATES missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "rocready is compiled from C, and some libraries are missing. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}\n"
                      "Elsewhere, install their equivalents. If the system has no static libraries, set "
                      "CMAKE_ARGS (for pip) or CMAKE_FLAGS (for make) to -DROCREADY_SHARED_LIBS=ON.")
endif()

file(STRINGS src/base/sqlite_modules.c sqlite_wraps REGEX "^LEAVE_OUT")
list(TRANSFORM sqlite_wraps REPLACE "LEAVE_OUT\\(([A-Za-z0-9]+)\\).*" "LINKER:--wrap=\\1")
