#!/bin/bash
# What a rank of Open MPI 4.1 finds in its environment, once the front has prepared it.
source "$(dirname "$0")/../expect.sh"

ours=$(realpath .libs)
path=OMPI_MCA_mca_base_component_path
unset OMPI_MCA_osc $path OMPI_MCA_mca_base_param_files
export HOME=$scratch OPAL_SYSCONFDIR=$scratch/etc
mkdir "$HOME/.openmpi" "$OPAL_SYSCONFDIR" "$scratch/mine"
users_file=$HOME/.openmpi/mca-params.conf
sites_file=$OPAL_SYSCONFDIR/openmpi-mca-params.conf

"${MPICC:-mpicc}" -x c -o "$scratch/show" - <<'END'
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int count, char** names) {
    MPI_T_init_thread(MPI_THREAD_SINGLE, &count);
    return getenv(names[1]) ? puts(getenv(names[1])) < 0 : 1;
}
END
show=("$build/farside" "$scratch/show")

expect "the components come first" 0 "$ours:SYSTEM_DEFAULT:USER_DEFAULT" "${show[@]}" $path
expect "not for the other host" 1 "" env $path="$ours" FARSIDE_MCA_farside_host=PMPI "${show[@]}" $path
expect "a wrong host" 0 "*ignoring farside_host*give auto, component or pmpi*$ours:*" \
    env FARSIDE_MCA_farside_host=mpich "${show[@]}" $path

echo "osc = ^ucx,pt2pt" >"$sites_file"
expect "the site's exclusions stay" 1 "" "${show[@]}" OMPI_MCA_osc
echo "osc = sm,rdma" >"$sites_file"
expect "the site's osc is no choice" 0 farside,sm,rdma "${show[@]}" OMPI_MCA_osc
expect "keeps the environment's osc" 0 sm env OMPI_MCA_osc=sm "${show[@]}" OMPI_MCA_osc
for line in "osc = sm" " osc=^ucx" "--mca btl 'self, tcp' -mca osc sm"; do
    echo "$line" >"$users_file"
    expect "keeps the user's \"$line\"" 1 "" "${show[@]}" OMPI_MCA_osc
done
expect "obeys mca_base_param_files=none" 1 "" \
    env OMPI_MCA_mca_base_param_files=none "${show[@]}" OMPI_MCA_osc
mv "$users_file" "$scratch/other"
expect "reads the files in mca_base_param_files" 1 "" \
    env OMPI_MCA_mca_base_param_files="/none,$scratch/other" "${show[@]}" OMPI_MCA_osc
printf '# osc = sm\n// osc = sm\n/* a\nosc = sm */\nosc_base_verbose = 0\n' >"$users_file"
expect "comments are no choice" 0 farside,sm,rdma "${show[@]}" OMPI_MCA_osc

expect "btl with spaces, and sm" 0 self,vader,tcp env OMPI_MCA_btl="self, sm , tcp" "${show[@]}" OMPI_MCA_btl
expect "excluding sm leaves vader" 0 ^sm env OMPI_MCA_btl=^sm "${show[@]}" OMPI_MCA_btl
printf 'btl = self, tcp\r\n' >"$users_file"
expect "btl from Windows" 0 self,tcp "${show[@]}" OMPI_MCA_btl
expect "a file's btl doesn't outrank --tune" 1 "" \
    env OMPI_MCA_mca_base_envar_file_prefix=/dev/null "${show[@]}" OMPI_MCA_btl
expect "farside's setting reaches Open MPI" 0 ob1 env FARSIDE_MCA_pml=ob1 "${show[@]}" OMPI_MCA_pml
expect "but Open MPI's own wins" 0 cm env FARSIDE_MCA_pml=ob1 OMPI_MCA_pml=cm "${show[@]}" OMPI_MCA_pml

expect "keeps the environment's folders" 0 "$ours:$scratch/mine:SYSTEM_DEFAULT:/missing" \
    env $path="$scratch/mine:/missing" "${show[@]}" $path
echo "mca_base_component_path = $scratch/mine" >"$sites_file"
expect "keeps a file's folders" 0 "$ours:$scratch/mine:SYSTEM_DEFAULT" "${show[@]}" $path
expect "Open MPI still finds its own components" 0 "*mca:pml:ob1:*" \
    env $path=/missing "$build/farside" ompi_info --parsable
