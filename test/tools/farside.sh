#!/bin/bash
# The farside command: what it sets, what it leaves, and how it exits.
source "$(dirname "$0")/../expect.sh"

farside=$build/farside
front=$(realpath .libs)/libfarside-front.so
export HOME=$scratch

expect "--version" 0 "farside [0-9]*.*" "$farside" --version
expect "--help" 0 "Usage: farside COMMAND*--env*" "$farside" --help
expect "no command" 125 "farside: no command to run*" "$farside"
expect "an unknown option" 125 "farside: unknown option -np*" "$farside" -np 2 true
expect "--env with a command" 125 "farside: --env takes no arguments*" "$farside" --env true
expect "a missing command" 127 '*cannot run "no-such-thing": No such*' "$farside" no-such-thing
expect "a command that cannot run" 126 "*Permission denied" "$farside" "$scratch"
expect "the command's status" 42 "" "$farside" -- sh -c "exit 42"
expect "the command's arguments" 0 "<--help><><a b>" "$farside" printf "<%s>" --help "" "a b"
expect "a full disk" 125 "*No space left*" sh -c '"$0" --env >/dev/full' "$farside"
expect "found through PATH and a link" 0 "$front" sh -c \
    'ln -s "$0" "$HOME/link" && cd / && PATH=$HOME:$PATH link printenv LD_PRELOAD' "$farside"

expect "sets the preload, what AddressSanitizer needs for it, and the agents only" 0 \
    "ASAN_OPTIONS=verify_asan_link_order=0
LD_PRELOAD=$front
OMPI_MCA_orte_fork_agent=/usr/bin/env */farside
PRTE_MCA_odls_base_exec_agent=*/farside" env -i "$farside" /usr/bin/env
expect "nesting changes nothing" 0 "$("$farside" --env)" "$farside" "$farside" "$farside" --env
expect "keeps another preload first" 0 "libm.so.6:$front" \
    env LD_PRELOAD=libm.so.6 "$farside" printenv LD_PRELOAD
expect "keeps another agent" 0 "*/farside nice -n 1" \
    env OMPI_MCA_orte_fork_agent="nice -n 1" "$farside" printenv OMPI_MCA_orte_fork_agent
expect "a shell gets nothing but the front" 0 "$front" \
    "$farside" sh -c 'grep -o "/.*farside[^/]*so.*" /proc/$$/maps | uniq'

expect "--mca, repeated" 0 $'self, tcp\n1' "$farside" --mca BTL "self, tcp" --mca a 0 --mca a 1 \
    printenv FARSIDE_MCA_btl FARSIDE_MCA_a
expect "--mca before --env" 0 "*export FARSIDE_MCA_btl='self,tcp'*" "$farside" --mca btl self,tcp --env
expect "--mca without a value" 125 "*needs a name and a value*" "$farside" --mca btl
expect "--mca NAME=VALUE" 125 '*"btl=tcp" is not a parameter*' "$farside" --mca btl=tcp mpirun true

awkward="$scratch/it's a \$HOME \`x\` \"y\""
mkdir -p "$awkward/.libs" "$scratch/a:b/.libs" "$scratch/mine"
for folder in "$awkward" "$scratch/a:b" "$scratch/mine"; do cp "$farside" "$folder"; done
touch {"$awkward","$scratch/a:b"}/.libs/libfarside.so
cp "$front" "$awkward/.libs"
expect "--env survives the shell, and the loader a space" 0 "*$awkward/.libs/libfarside-front.so*" \
    sh -c 'eval "$("$0" --env)" && cat /proc/self/maps' "$awkward/farside"

value="it's \"a\" \$HOME \`x\` !b \\ \\' *  {c,d};\\"
expect "--env=csh survives the shell" 0 "" env FARSIDE_MCA_a="$value" tcsh -f -c \
    'eval "`$1 --env=csh`"; test $OMPI_FARSIDE_MCA_a:q = $FARSIDE_MCA_a:q && printenv LD_PRELOAD | grep -q front' \
    "$farside"
expect "--env=fish survives the shell" 0 "$front" env VALUE="$value"$'\n.' fish --no-config -c \
    '$argv[1] --mca a $VALUE --env=fish | source; test $FARSIDE_MCA_a = $VALUE; and printenv LD_PRELOAD' "$farside"
expect "--env with a shell's path" 0 "setenv ASAN_OPTIONS *" "$farside" --env=/bin/tcsh
expect "--env with an unknown shell" 125 '*serves sh, csh and fish, not "rc"*' "$farside" --env=rc
expect "a line break for csh" 125 "*has a line break*" "$farside" --mca a $'1\n2' --env=csh

expect "a colon in its folder" 125 "*has a colon*" "$scratch/a:b/farside" true
expect "parted from its components" 125 "*components are not in*" "$scratch/mine/farside" true
