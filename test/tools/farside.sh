#!/bin/bash
# The farside command: what it sets, what it leaves, and how it exits.
source "$(dirname "$0")/../expect.sh"

farside=$build/farside
ours=$(realpath .libs)
stock=SYSTEM_DEFAULT:USER_DEFAULT
path=OMPI_MCA_mca_base_component_path
unset OMPI_MCA_osc $path OMPI_MCA_mca_base_param_files
export HOME=$scratch OPAL_SYSCONFDIR=$scratch/etc
mkdir "$HOME/.openmpi" "$OPAL_SYSCONFDIR" "$scratch/mine"
users_file=$HOME/.openmpi/mca-params.conf
sites_file=$OPAL_SYSCONFDIR/openmpi-mca-params.conf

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
expect "found through PATH and a link" 0 "$ours:$stock" sh -c \
    'ln -s "$0" "$HOME/link" && cd / && PATH=$HOME:$PATH link printenv "$1"' "$farside" $path

expect "sets MCA variables only" 0 "$path=$ours:$stock"$'\nOMPI_MCA_osc=farside' \
    env -i "$farside" /usr/bin/env
expect "nesting changes nothing" 0 "$("$farside" --env)" "$farside" "$farside" "$farside" --env

echo "osc = ^ucx,pt2pt" >"$sites_file"
expect "the site's osc is no choice" 0 farside "$farside" printenv OMPI_MCA_osc
expect "keeps the environment's osc" 0 sm env OMPI_MCA_osc=sm "$farside" printenv OMPI_MCA_osc
for line in "osc = sm" " osc=^ucx" "--mca btl 'self, tcp' -mca osc sm"; do
    echo "$line" >"$users_file"
    expect "keeps the user's \"$line\"" 1 "" "$farside" printenv OMPI_MCA_osc
done
expect "obeys mca_base_param_files=none" 0 farside \
    env OMPI_MCA_mca_base_param_files=none "$farside" printenv OMPI_MCA_osc
mv "$users_file" "$scratch/other"
expect "reads the files in mca_base_param_files" 1 "" \
    env OMPI_MCA_mca_base_param_files="/none,$scratch/other" "$farside" printenv OMPI_MCA_osc
printf '# osc = sm\n// osc = sm\n/* a\nosc = sm */\nosc_base_verbose = 0\n' >"$users_file"
expect "comments are no choice" 0 farside "$farside" printenv OMPI_MCA_osc

expect "keeps the environment's folders" 0 "$ours:$scratch/mine:SYSTEM_DEFAULT:/missing" \
    env $path="$scratch/mine:/missing" "$farside" printenv $path
echo "mca_base_component_path = $scratch/mine" >"$sites_file"
expect "keeps a file's folders" 0 "$ours:$scratch/mine:SYSTEM_DEFAULT" "$farside" printenv $path
expect "Open MPI still finds its own components" 0 "*mca:pml:ob1:*" \
    env $path=/missing "$farside" ompi_info --parsable

awkward="$scratch/it's a \$HOME \`x\` \"y\""
mkdir -p "$awkward/.libs" "$scratch/a:b/.libs"
for folder in "$awkward" "$scratch/a:b" "$scratch/mine"; do cp "$farside" "$folder"; done
touch {"$awkward","$scratch/a:b"}/.libs/libfarside.so
expect "--env survives the shell" 0 "$awkward/.libs:*" \
    sh -c 'eval "$("$0" --env)" && printenv "$1"' "$awkward/farside" $path
expect "a colon in its folder" 125 "*has a colon*" "$scratch/a:b/farside" true
expect "parted from its components" 125 "*components are not in*" "$scratch/mine/farside" true
