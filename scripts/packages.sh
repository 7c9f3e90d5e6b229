#!/bin/sh
# Installs the Debian or Ubuntu packages of the named groups that are missing, as root or through sudo.
# Where it cannot, it says which they are and lets the caller try without them.
set -eu

packages_of() {
    case $1 in
    build) echo gcc libc6-dev make cmake libjansson-dev libyaml-dev libsqlite3-dev libevent-dev libmd-dev zlib1g-dev \
        libarchive-dev libncurses-dev libmsgpack-dev libzstd-dev liblzma-dev libbz2-dev nettle-dev libpcre2-dev \
        libcurl4-openssl-dev ;;
    python) echo python3 python3-venv ca-certificates ;;
    data) echo dataset-fashion-mnist ;;
    triton) echo python3-dev ;;
    test) echo libcmocka-dev cmark-gfm faketime git iproute2 mount openssl strace util-linux tmux ;;
    lint) echo clang clang-format clang-tidy shellcheck binutils ;;
    llvm) echo clang-22 clang-tools-22 lld-22 llvm-22 debian-archive-keyring ;;
    beds) echo busybox-static catatonit containerd containernetworking-plugins python3-grpcio runc ;;
    engines) echo docker.io iptables podman crun uidmap python3-pip ;;
    slurm) echo slurm-wlm-basic-plugins ;;
    package) echo dpkg-dev file ;;
    installs) echo bash-completion ccache fish groff-base lintian man-db mandoc zsh ;;
    fresh) echo debootstrap git ;;
    fuzz) echo clang libclang-rt-dev ;;
    bench) echo hyperfine openssl procps time ;;
    *) echo "unknown group of packages: $1" >&2 && exit 2 ;;
    esac
}

as_root() {
    if [ "$(id -u)" = 0 ]; then env "$@"; else sudo env "$@"; fi
}

apt_get() {
    as_root DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" >/dev/null
}

if [ -n "${NO_INSTALL:-}" ] || ! command -v dpkg-query >/dev/null; then
    exit 0
fi

updated=
for group in "$@"; do
    wanted=$(packages_of "$group")
    missing=
    for package in $wanted; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
    done
    [ -n "$missing" ] || continue

    echo "Installing$missing" >&2
    [ -n "$updated" ] || apt_get update || true
    updated=yes
    # shellcheck disable=SC2086 # a list of words
    apt_get install -y --no-remove --no-install-recommends $missing && continue
    echo "Could not install$missing" >&2
    [ "${CI:-}" != true ] || exit 1
done
