name: nightly

on:
  schedule:
    - cron: "17 1 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  search:
    runs-on: ubuntu-latest
    # A hosted job may take six hours, and shrinking comes on top of the budget.
    timeout-minutes: 350
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/cache/restore@v4
        with:
          path: .hypothesis
          key: hypothesis-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: hypothesis-${{ matrix.shard }}-
      - name: Search
        run: |
          rm -rf .hypothesis/findings/runs
          torch-properties run --hypothesis-profile nightly --budget 5h --shard ${{ matrix.shard }}/${{ strategy.job-total }}
      # Saved apart from the restore, because a night with findings fails and is the one to remember.
      - uses: actions/cache/save@v4
        if: always()
        with:
          path: .hypothesis
          key: hypothesis-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: findings-${{ matrix.shard }}
          path: .hypothesis/findings
          include-hidden-files: true

  report:
    needs: search
    if: always()
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install .
      - uses: actions/download-artifact@v4
        with:
          pattern: findings-*
          path: shards
      - run: torch-properties report shards -o report.html
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report.html
