#!/bin/bash
# farside-check, laid out as in an installation.
source "$(dirname "$0")/../expect.sh"

mkdir "$scratch/bin" "$scratch/work"
check=$scratch/bin/farside-check
ln -s "$build/farside" "$build/farside-info" "$scratch/bin"
ln -s "$top/tools/check.c" "$scratch/bin"
sed 's/@check_source@/check.c/' "$top/tools/farside-check.in" >"$check"
chmod +x "$check"
cd "$scratch/work"
check=("$check" --mpicc "${MPICC:-mpicc}")

figures=" verified+(+( )+([0-9.]))"$'\n'
expect "every transport has a row" 0 "*stock *default *$figures* speed-up +([ 0-9.])*sm *$figures*verbs *tcp * verified *" \
    "${check[@]}" "${MPIRUN:-mpirun}" -np 2
expect "a job that fails" 1 "*default *FAILED*two ranks or more*" "${check[@]}" --seconds 20 "${MPIRUN:-mpirun}" -np 1
expect "a job that hangs" 1 "*default *FAILED*no result within 1 s*" "${check[@]}" --seconds 1 sh -c 'exec sleep 9'
expect "no launcher" 2 "farside: name a launcher*" "${check[@]}"
expect "a wrong limit" 2 '*--seconds is "soon"*' "${check[@]}" --seconds soon mpirun
expect "a wrong compiler" 2 "*see --mpicc" "${check[@]}" --mpicc false mpirun
expect "it leaves nothing behind" 0 "" ls -A
