# Gate a workspace's pull requests. Copy it to .github/workflows/ there, and set the repository's variable
# SIMGATE_SOURCE to what pip installs simgate from, such as a git URL with a commit.
#
# It runs the pull request's code, so it gets no signing key, and its decision is thrown away. If the inbox or the
# checkpoints are in a bucket, give it keys that can only read.
name: simgate
on: pull_request
permissions:
  contents: read
concurrency:
  group: simgate-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      SIMGATE_RAY: none
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0, persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - name: Install
        env:
          SOURCE: ${{ vars.SIMGATE_SOURCE }}
        run: |
          sudo apt-get update && sudo apt-get install --yes libosmesa6
          pip install "${SOURCE:?set the variable SIMGATE_SOURCE}"
      - name: Refuse a weaker suite
        run: simgate scenarios diff --against "origin/$GITHUB_BASE_REF"
      - name: Gate the candidate
        run: |
          rm -rf results
          simgate run
      - name: Show the verdict
        if: ${{ !cancelled() }}
        run: if [ -f results/summary.md ]; then cat results/summary.md >> "$GITHUB_STEP_SUMMARY"; fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: simgate-report
          if-no-files-found: ignore
          path: |
            results/report.html
            results/safety-case.html
            results/junit.xml
