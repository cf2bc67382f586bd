name: Nightly sweeps

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUN: nightly-${{ github.run_id }}
  OPSWEEP_TAG: nightly

jobs:
  sweep:
    runs-on: ubuntu-latest # or your runners with cards
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt # opsweep and your op library
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}
          SHARDS: ${{ strategy.job-total }}
        # Status 1 means failures, which the gate judges. Any other error fails this job.
        run: |
          opsweep run --run-id "$RUN" --shard "$SHARD/$SHARDS" --store "shards/$SHARD.db" || [ $? = 1 ]
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shards/
          overwrite: true

  gate:
    needs: sweep
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install
        run: pip install -r requirements.txt
      - uses: actions/download-artifact@v5
        with:
          pattern: shard-*
          path: shards/
          merge-multiple: true
      - name: Merge the shards
        run: |
          for shard in shards/*.db; do opsweep sync "$shard" results/opsweep.db; done
      - name: Report
        run: |
          opsweep report --run-id "$RUN" -o results/report.html -o results/junit.xml -o results/summary.md
          cat results/summary.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: results/
          overwrite: true
      - name: Fail on what is new
        run: opsweep diff baseline "$RUN"
