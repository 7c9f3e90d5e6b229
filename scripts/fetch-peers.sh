#!/bin/sh
# Usage: fetch-peers.sh FOLDER
# Puts the programs that rocready is tested and measured against into a folder. Nothing is installed or started.
set -eu
mkdir -p "$1"
cd "$1"

# Usage: unpack FOLDER PACKAGE...  A package that this release lacks is passed over.
unpack() {
    folder=$1
    shift
    for package in "$@"; do
        apt-get -qq download "$package" 2>/dev/null || true
        for file in "$package"_*.deb; do
            [ ! -f "$file" ] || { dpkg-deb -x "$file" "$folder" && rm "$file"; }
        done
    done
}

# Installing these two would start a server, so they are only unpacked.
if [ ! -x prometheus/usr/bin/promtool ] && command -v apt-get >/dev/null; then
    unpack prometheus prometheus promtool
fi

if [ ! -x registry/usr/bin/docker-registry ] && command -v apt-get >/dev/null; then
    unpack registry docker-registry
fi

# So would these. Their libraries and plugins, which start nothing, are installed.
if [ ! -x slurm/usr/bin/sbatch ] && command -v apt-get >/dev/null; then
    unpack slurm munge slurmctld slurmd slurm-client
fi

# Installed, its runtime would be one more ROCm on this machine.
if [ ! -x rocminfo/usr/bin/rocminfo ] && command -v apt-get >/dev/null; then
    unpack rocminfo rocminfo libhsa-runtime64-1 libhsakmt1 libdrm2 libdrm-amdgpu1 libnuma1 libelf1
fi

if [ ! -x rocm-smi/bin/rocm-smi ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes -p "$PWD/rocm-smi" -c conda-forge rocm-smi=7.0.2 python
fi

if [ ! -x apptainer/bin/apptainer ] && command -v micromamba >/dev/null; then
    micromamba create --quiet --yes -p "$PWD/apptainer" -c conda-forge apptainer=1.4.5
fi
