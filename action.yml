name: kerneldiff
description: Check new releases of your kernel packages for numerical regressions

inputs:
  working-directory:
    description: The project's folder, which holds kerneldiff.toml or pyproject.toml.
    default: "."
  base:
    description: >-
      A git revision. If given, only the pins that have moved since then are checked, and no state
      is kept. For a pull request, pass its base commit.
    default: ""
  arguments:
    description: More flags for `kerneldiff watch`, with spaces between them.
    default: ""
  python-version:
    description: The Python that runs kerneldiff, and the releases that it suits.
    default: "3.12"
  upload-sarif:
    description: Send findings to code scanning. The job needs `security-events` set to `write`.
    default: "false"

outputs:
  exit-code:
    description: 0 for clean, 1 for findings, 2 for bad input, 3 for "could not check".
    value: ${{ steps.watch.outputs.exit-code }}
  new-releases:
    description: How many releases were new.
    value: ${{ steps.watch.outputs.new-releases }}
  reports:
    description: The folder that holds report.json, report.md, report.html and report.sarif.
    value: ${{ steps.watch.outputs.reports }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - name: Install kerneldiff
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/kerneldiff/venv"
        "$RUNNER_TEMP/kerneldiff/venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    # Environments are left out: they are large, and needed only for what has no cached result.
    - id: cache
      name: Restore releases and results
      uses: actions/cache/restore@v4
      with:
        path: |
          ${{ runner.temp }}/kerneldiff/cache/kerneldiff/*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/environments-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/uv-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/trees-*
        key: kerneldiff-cache-${{ runner.os }}-${{ inputs.working-directory }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kerneldiff-cache-${{ runner.os }}-${{ inputs.working-directory }}-

    - id: state
      name: Restore the state
      if: inputs.base == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/state.json
        key: kerneldiff-state-${{ github.job }}-${{ inputs.working-directory }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kerneldiff-state-${{ github.job }}-${{ inputs.working-directory }}-

    - id: watch
      name: Check the releases
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        home="$RUNNER_TEMP/kerneldiff"
        reports="$home/reports"
        export XDG_CACHE_HOME="$home/cache"
        rm -rf "$reports"
        mkdir -p "$reports"

        read -r -a flags <<< "$ARGUMENTS"
        if [ -n "$BASE" ]; then
          git rev-parse --quiet --verify "$BASE^{commit}" > /dev/null || git fetch --depth 1 origin "$BASE"
          flags+=(--base "$BASE")
        else
          flags+=(--state "$home/state.json")
        fi
        code=0
        "$home/venv/bin/kerneldiff" watch "${flags[@]}" --format json --output "$reports/report.json" || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        [ -s "$reports/report.json" ] || exit 0

        render() {
          "$home/venv/bin/kerneldiff" render "$reports/report.json" "$@"
        }
        render
        render --format markdown --output "$reports/report.md"
        render --format html --output "$reports/report.html"
        render --format sarif --output "$reports/report.sarif"
        cat "$reports/report.md" >> "$GITHUB_STEP_SUMMARY"
        count='import json, sys; print(sum(len(w["new_releases"]) for w in json.load(sys.stdin)["watched"]))'
        echo "new-releases=$("$home/venv/bin/python" -I -c "$count" < "$reports/report.json")" >> "$GITHUB_OUTPUT"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        "$home/venv/bin/kerneldiff" cache prune --older-than 60

    # Only once the summary is written: a release that is marked as seen is not reported again.
    - name: Save the state
      if: inputs.base == '' && steps.watch.outputs.reports != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/state.json
        key: ${{ steps.state.outputs.cache-primary-key }}

    # Also after a cancelled run, so that the next one resumes.
    - name: Save releases and results
      if: always() && steps.cache.outcome == 'success' && steps.watch.outputs.new-releases != '0'
      uses: actions/cache/save@v4
      with:
        path: |
          ${{ runner.temp }}/kerneldiff/cache/kerneldiff/*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/environments-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/uv-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/trees-*
        key: ${{ steps.cache.outputs.cache-primary-key }}

    # An empty report from a run with nothing new would close the alerts that still stand.
    - name: Upload SARIF
      if: inputs.upload-sarif == 'true' && steps.watch.outputs.reports != '' && steps.watch.outputs.new-releases != '0'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.watch.outputs.reports }}/report.sarif
        category: kerneldiff

    - name: Pass or fail
      shell: bash
      env:
        CODE: ${{ steps.watch.outputs.exit-code }}
      run: exit "$CODE"
