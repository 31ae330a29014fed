# A GitHub Actions workflow that judges a canary, and writes the verdict to the run's summary. It needs
# the variables UPTAKE_URL and UPTAKE_ARCHIVE_URL, and a read token in the secret UPTAKE_TOKEN.
name: canary
on:
  workflow_call:
    inputs:
      version:
        description: The canary's service.version
        type: string
        required: true
    secrets:
      UPTAKE_TOKEN:
        required: true
permissions: {}

jobs:
  judge:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    env:
      UPTAKE_URL: ${{ vars.UPTAKE_URL }}
      UPTAKE_ARCHIVE_URL: ${{ vars.UPTAKE_ARCHIVE_URL }}
      UPTAKE_TOKEN: ${{ secrets.UPTAKE_TOKEN }}
      VERSION: ${{ inputs.version }}
    steps:
      - name: Install Uptake
        run: |
          curl -fsSL "$UPTAKE_ARCHIVE_URL" | tar -xzC "$RUNNER_TEMP" --strip-components 1
          echo "$RUNNER_TEMP" >>"$GITHUB_PATH"
      # The step fails unless the canary passes. Too little evidence fails it too.
      - name: Compare
        run: uptake compare --url "$UPTAKE_URL" --candidate "$VERSION" --wait 30m --format md | tee -a "$GITHUB_STEP_SUMMARY"
