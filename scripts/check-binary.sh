#!/bin/sh
# Usage: check-binary.sh BINARY
# Holds a release build, before it is stripped, to what docs/packages.md says of it: size, glibc and hardening.
set -eu
export LC_ALL=C
binary=$1
most_bytes=5000000
oldest_glibc=2.34

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
status=0

complain() {
    echo "$binary $1" >&2
    status=1
}

# Usage: demand WHAT PATTERN FILE
demand() {
    grep -Eq "$2" "$scratch/$3" || complain "lacks $1"
}

strip -o "$scratch/stripped" "$binary"
size=$(wc -c <"$scratch/stripped")
[ "$size" -lt $most_bytes ] || complain "is $size bytes when stripped, which is not under $most_bytes"

# It is mounted into containers, so it may need nothing but glibc, and no new one.
readelf --wide --program-headers --dynamic --dyn-syms "$binary" >"$scratch/headers"
glibc=$(grep -o 'GLIBC_[0-9][0-9.]*' "$scratch/headers" | cut -d_ -f2 | sort -V | tail -n 1)
if [ "$(printf '%s\n' "$glibc" $oldest_glibc | sort -V | tail -n 1)" != $oldest_glibc ]; then
    complain "needs glibc $glibc, which is newer than $oldest_glibc:"
    grep "GLIBC_$glibc" "$scratch/headers" >&2
fi
if grep NEEDED "$scratch/headers" | grep -Ev '\[(libc|libm|ld-linux.*)\.so' >&2; then
    complain "needs libraries beyond glibc"
fi

demand "position independence" 'FLAGS_1.* PIE' headers
demand "read-only relocations" GNU_RELRO headers
demand "immediate binding" 'FLAGS.*NOW' headers
demand "a stack that cannot be executed" 'GNU_STACK.* RW  ' headers

# The distribution's libraries have their own flags, so these are looked for in rocready's own functions.
for function in main error_set; do
    objdump --no-show-raw-insn --disassemble=$function "$binary"
done >"$scratch/code"
demand "the stack protector" __stack_chk_fail code
demand "fortified calls" '__[a-z]+_chk@' code
if grep -q x86-64 "$scratch/code"; then
    demand "CET's landing pads" endbr64 code
    objdump --no-show-raw-insn --disassemble "$binary" | grep -A1 'sub  *[$]0x1000,%rsp' >"$scratch/pages" || true
    demand "probes against stack clashes" '[$]0x0,\(%rsp\)' pages
fi

[ $status != 0 ] || echo "$binary is $size bytes when stripped, needs only glibc $glibc, and is hardened"
exit $status
