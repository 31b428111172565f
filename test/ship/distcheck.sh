#!/bin/bash
# The tarball holds every file, and passes "make distcheck". That builds all the tests, but here it
# runs only those of the core and the tools: the rest have run already, on the same sources.
source "$(dirname "$0")/tarball.sh"

needed "make distcheck" make "$jobs" distcheck TESTS="core-test test/core/farside.sh" \
    DISTCHECK_CONFIGURE_FLAGS="$CONFIGURE_OPTIONS"

left_out() {
    comm -23 <(git -c safe.directory="$top" -C "$top" ls-files | grep -v '^\.ci/\|^\.git' | sort) \
        <(tar -tzf "$tarball" | cut -d/ -f2- | sort)
}
if [[ -e $top/.git ]]; then expect "no file of the repository is left out" 0 "" left_out; fi
rm "$tarball"
