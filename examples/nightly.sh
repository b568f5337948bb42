#!/usr/bin/env bash
# One night: measure, judge, write the reports and drop old samples. Arguments go to `aclbench run`.
# The exit code is that of `aclbench run --check`.
#
#   ACLBENCH_RESULTS  the store, which must outlive the job (required)
#   REPORTS           where tonight's reports go (default: reports)
#   CANN_ENV          a set_env.sh to source first; cron starts with no CANN in its environment
#   GATE, THRESHOLD   as --gate and --threshold (default: device and 5)

# First of all, so that last night's reports cannot pass for tonight's, however this one ends.
reports=${REPORTS:-reports}
mkdir -p "$reports" || exit 2
rm -f "$reports"/{junit.xml,history.txt,plots/*.png}
echo "## aclbench: nothing was measured; see the job's log" >"$reports/check.md" || exit 2

if [ -n "${CANN_ENV:-}" ]; then
    # In a function, so that the script does not see our arguments; before `set -u`, which it does not survive.
    load() { . "$CANN_ENV"; }
    [ -r "$CANN_ENV" ] || { echo "error: CANN_ENV: cannot read $CANN_ENV" >&2; exit 2; }
    load
fi
set -u
[ -n "${ACLBENCH_RESULTS:-}" ] || { echo "error: set ACLBENCH_RESULTS to a folder that outlives the job" >&2; exit 2; }
gate=(--gate "${GATE:-device}" --threshold "${THRESHOLD:-5}")

stored() { aclbench runs --format csv 2>/dev/null | wc -l; }
before=$(stored)

aclbench run "$@" --check "${gate[@]}" --junit "$reports/junit.xml" --plots "$reports/plots"
status=$?

if [ "$(stored)" -gt "$before" ]; then
    aclbench check "${gate[@]}" --format md >"$reports/check.md"
    aclbench history --threshold "${THRESHOLD:-5}" --plots "$reports/plots" >"$reports/history.txt"
    aclbench prune --older-than 30d
fi
exit "$status"
