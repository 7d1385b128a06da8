# Save as .github/workflows/kerneldiff-bump.yml, and replace OWNER with the account that hosts kerneldiff.
name: Check bumped kernel packages

on:
  pull_request:
    paths:
      - "**/*requirements*.txt"
      - "**/requirements/*.txt"
      - "**/constraints*.txt"
      - "**/*.lock"
      - "**/pylock*.toml"
      - "**/pyproject.toml"
      - "**/Pipfile"
      - "**/environment*.y*ml"

permissions:
  contents: read

jobs:
  bump:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2 # The merge commit, and its first parent: the base.
          persist-credentials: false
      - uses: OWNER/kerneldiff@main
        with:
          base: HEAD^1
