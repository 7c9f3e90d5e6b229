#!/bin/sh
# Usage: notices.sh OUTPUT LIBRARY.a...
# Writes the notices of the libraries that are linked into the program, from the system's own packages of them.
set -eu
output=$1
shift

package_of() {
    # With a merged /usr, dpkg knows a file under only one of its two paths.
    dpkg-query -S "*/${1##*/}" 2>/dev/null | sed -n '/^diversion/d; s/[:,].*//p' | head -n 1
}

heading() {
    printf '\n========================================================================\n%s\n\n' "$1"
}

{
    cat <<'TEXT'
rocready is under the MIT licence. The libraries below are linked into it, unchanged, and each keeps its own licence.

Nettle is used under the GNU Lesser General Public License, version 3 or later. You may replace it: build rocready
from its source with `make CMAKE_FLAGS=-Dlibrary_nettle=/your/libnettle.a`, or link every library dynamically with
`make CMAKE_FLAGS=-DROCREADY_SHARED_LIBS=ON`. `apt-get source NAME=VERSION` fetches the source of a library below.
TEXT
    for library in "$@"; do
        package=$(package_of "$library")
        if [ -r "/usr/share/doc/$package/copyright" ]; then
            echo "$package"
        else
            echo "No notice was found for $library. Add it to $output before you pass the program on." >&2
            echo "$library"
        fi
    done | uniq | while read -r name; do
        case $name in
        /*) heading "${name##*/}: its notice was not on the machine that built this." ;;
        *)
            # shellcheck disable=SC2016 # dpkg's own variables
            heading "$(dpkg-query -W -f '${source:Package} ${source:Version}\n' "$name" | head -n 1)"
            cat "/usr/share/doc/$name/copyright"
            ;;
        esac
    done
    # The notices refer to these, and the LGPL is a supplement to the GPL.
    for licence in LGPL-3 GPL-3 Apache-2.0; do
        [ -r /usr/share/common-licenses/$licence ] || continue
        heading $licence
        cat /usr/share/common-licenses/$licence
    done
} >"$output.partial"
mv "$output.partial" "$output"
