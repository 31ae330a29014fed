# A GitHub Actions workflow that holds a release back unless the rollout's gate passes. It needs the
# variables UPTAKE_URL and UPTAKE_ARCHIVE_URL, and a read token in the secret UPTAKE_TOKEN.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    defaults:
      run:
        shell: bash
    env:
      UPTAKE_URL: ${{ vars.UPTAKE_URL }}
      UPTAKE_ARCHIVE_URL: ${{ vars.UPTAKE_ARCHIVE_URL }}
      UPTAKE_TOKEN: ${{ secrets.UPTAKE_TOKEN }}
    steps:
      # For rollout.toml. Without it, the project's stored plan applies.
      - uses: actions/checkout@v4
      - name: Install Uptake
        run: |
          curl -fsSL "$UPTAKE_ARCHIVE_URL" | tar -xzC "$RUNNER_TEMP" --strip-components 1
          echo "$RUNNER_TEMP" >>"$GITHUB_PATH"
      - name: Report
        run: uptake report --url "$UPTAKE_URL" --format md >>"$GITHUB_STEP_SUMMARY"
      # Too little evidence stops it too. For a release that changes no stage, add --fail-on fail.
      - name: Gate
        run: uptake gates --url "$UPTAKE_URL"

  release:
    needs: gate
    runs-on: ubuntu-latest
    steps:
      - run: echo "Your own steps go here."
