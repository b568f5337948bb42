# Copy to .github/workflows/. It needs a self-hosted runner with a card, and aclbench on its PATH.
name: nightly
on:
  schedule: [{cron: "0 2 * * *"}]
  workflow_dispatch:
concurrency: aclbench-nightly
jobs:
  measure:
    runs-on: [self-hosted, ascend]
    env:
      ACLBENCH_RESULTS: /var/lib/aclbench/results  # outside the workspace, which each checkout cleans
      CANN_ENV: /usr/local/Ascend/ascend-toolkit/set_env.sh
      SWEEP: nightly
      DEVICE: npu
    steps:
      - uses: actions/checkout@v4
      - run: examples/nightly.sh "$SWEEP" --device "$DEVICE" --label series=nightly
      - if: always()
        run: cat reports/check.md >>"$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: aclbench-reports, path: reports}
