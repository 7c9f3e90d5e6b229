#!/bin/sh
# Usage, as root: fresh-machine.sh [COMMAND...]
# Makes a minimal Debian root, and there follows the README as an ordinary user with sudo, in a clone of HEAD. Any
# COMMANDs replace the README's. The root is deleted at the end, unless FRESH_ROOT names a folder to keep it in.
set -eu
project=$(cd "$(dirname "$0")/.." && pwd)
suite=${FRESH_SUITE:-bookworm}
user=newcomer

# The mirror from which this machine's own apt takes Debian.
debian_mirror() {
    # shellcheck disable=SC2016 # apt's own variable
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sort -u | head -n 1
}

make_root() {
    mirror=${FRESH_MIRROR:-$(debian_mirror)}
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror; run apt-get update, or set FRESH_MIRROR" >&2 && exit 1; }
    echo "Making a minimal Debian $suite in $root"
    unshare --mount --pid --fork debootstrap --variant=minbase --include=sudo "$suite" "$root" "$mirror" >/dev/null

    # The way to the network is this machine's. Installing ca-certificates will take up its own authorities.
    for path in /etc/hosts /etc/resolv.conf /etc/pip.conf /usr/local/share/ca-certificates; do
        [ ! -e "$path" ] || cp -RL --parents "$path" "$root"
    done
    apt-config dump --no-empty Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/proxy"
    uname -n >"$root/etc/hostname"
    echo "127.0.1.1 $(uname -n)" >>"$root/etc/hosts"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$root/usr/sbin/policy-rc.d"

    chroot "$root" useradd --create-home --shell /bin/bash $user
    echo "$user ALL=(ALL) NOPASSWD: ALL" >"$root/etc/sudoers.d/$user"
    git clone --quiet --no-local "$project" "$root/home/$user/rocready"
    chroot "$root" chown -R $user: "/home/$user"
}

# What the README has a newcomer type: its line that installs make, and then its first block.
readme_commands() {
    # shellcheck disable=SC2016 # Markdown's backticks
    sed -n 's/.*`\(sudo apt-get update [^`]*\)`.*/\1/p; /^```$/q; s/^\(make [a-z]*\).*/\1/p' "$project/README.md"
}

# By pivot_root, since a process under chroot may not make the user namespaces that the tests use.
# shellcheck disable=SC2016 # for the inner shell
ENTER='
    cd "$1" && shift
    mount --bind . . && cd "$PWD"
    mount -t proc proc proc
    mount --rbind /sys sys
    mount --rbind /dev dev
    mount -t tmpfs tmpfs dev/shm
    pivot_root . mnt && umount --lazy /mnt
    "$@"'

as_newcomer() {
    echo "$user\$ $1"
    unshare --mount --pid --fork --kill-child sh -ec "$ENTER" sh "$root" \
        runuser --login $user --whitelist-environment \
        PIP_INDEX_URL,PIP_CERT,ROCREADY_INDEX_URL,http_proxy,https_proxy,no_proxy -c "cd rocready && $1" </dev/null
}

[ "$(id -u)" = 0 ] || { echo "This needs root, for debootstrap and for mounts." >&2 && exit 1; }
if [ -n "${FRESH_ROOT:-}" ]; then
    root=$(realpath -m "$FRESH_ROOT")
else
    root=$(mktemp -d /var/tmp/rocready-fresh.XXXXXX)
    chmod 755 "$root"
    trap 'rm -rf --one-file-system "$root"' EXIT
    trap 'exit 130' INT TERM HUP
fi

if [ ! -d "$root/home/$user/rocready" ]; then
    [ -z "$(ls -A "$root" 2>/dev/null)" ] || { echo "$root is not empty, and is not such a root." >&2 && exit 1; }
    make_root
fi
if [ $# -gt 0 ]; then printf '%s\n' "$@"; else readme_commands; fi | while read -r command; do
    as_newcomer "$command"
done
echo "All of them worked."
