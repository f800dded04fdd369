#!/usr/bin/env bash
# Prints what the failed tests said in the output of `go test -v`, without their servers' logs.
set -euo pipefail

awk '
/^=== (RUN|CONT|NAME) / { test = $3; next }
/^ *--- FAIL: / { printf "%s failed\n%s", $3, said[$3]; next }
/^    [^ ]+\.go:[0-9]+: / { shown = $0 !~ /: the end of /; lines = 0 }
/^    / && !/^ *--- / && shown && lines++ < 20 { said[test] = said[test] substr($0, 1, 1000) "\n" }
' "$@"
