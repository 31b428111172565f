#!/bin/bash
# The tarball holds every file, and passes "make distcheck". Here that runs only the tools' tests:
# the rest have run already, on the same files.
source "$(dirname "$0")/tarball.sh"

needed "make distcheck" make "$jobs" distcheck TESTS="test/tools/farside.sh test/tools/farside-info.sh" \
    check_PROGRAMS= check_DATA= check_LTLIBRARIES=test_plugin.la \
    DISTCHECK_CONFIGURE_FLAGS="$CONFIGURE_OPTIONS"

left_out() {
    comm -23 <(git -c safe.directory="$top" -C "$top" ls-files | grep -v '^\.ci/\|^\.git' | sort) \
        <(tar -tzf "$tarball" | cut -d/ -f2- | sort)
}
if [[ -e $top/.git ]]; then expect "no file of the repository is left out" 0 "" left_out; fi
rm "$tarball"
