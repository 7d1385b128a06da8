# Save as .github/workflows/kerneldiff.yml, and replace OWNER with the account that hosts kerneldiff.
name: Watch kernel packages

on:
  schedule:
    # Daily: the state lives in the Actions cache, which drops what is unused for a week.
    - cron: "17 5 * * *"
  workflow_dispatch:

permissions:
  actions: read # For the SARIF upload, in a private repository.
  contents: read
  security-events: write

concurrency: kerneldiff-watch

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: kerneldiff
        uses: OWNER/kerneldiff@main
        with:
          upload-sarif: "true"
      - if: always() && steps.kerneldiff.outputs.reports != ''
        uses: actions/upload-artifact@v4
        with:
          name: kerneldiff
          path: ${{ steps.kerneldiff.outputs.reports }}
