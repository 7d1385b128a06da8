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
    description: More flags for `kerneldiff watch`, with spaces or line breaks between them.
    default: ""
  python-version:
    description: The Python that runs kerneldiff, and the releases that it suits.
    default: "3.12"
  upload-sarif:
    description: >-
      Send findings to code scanning. The job needs `security-events` set to `write`, and in a
      private repository `actions` set to `read`.
    default: "false"
  cpu-torch:
    description: Take PyTorch from its makers' CPU index when the device is the CPU.
    default: "true"
  matrix:
    description: Tells one leg of a matrix from another, so that each has its own state and alerts.
    default: ${{ toJSON(matrix) }}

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

    - id: install
      name: Install kerneldiff
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # Outside a hosted runner's tool cache, this Python does not find its own library.
        export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
        echo "libraries=$LD_LIBRARY_PATH" >> "$GITHUB_OUTPUT"
        "$PYTHON" -m venv "$RUNNER_TEMP/kerneldiff/venv"
        "$RUNNER_TEMP/kerneldiff/venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    # Cache keys match by prefix, so a name of fixed length stands for all that tells uses apart.
    - id: scope
      name: Name this use
      shell: bash
      env:
        USE: ${{ github.workflow }} ${{ github.job }} ${{ inputs.working-directory }} ${{ inputs.matrix }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        [[ "$ARGUMENTS" =~ --config[=[:space:]]+([^[:space:]]+) ]] && USE+=" ${BASH_REMATCH[1]}"
        echo "name=$(git hash-object --stdin <<< "$USE" | cut -c -16)" >> "$GITHUB_OUTPUT"
        rm -f "$RUNNER_TEMP/kerneldiff/state.json" # An earlier use in this job may have left it.

    # These two caches are addressed by content, so another use's will do for a start.
    - id: cache
      name: Restore releases and results
      uses: actions/cache/restore@v4
      with:
        path: |
          ${{ runner.temp }}/kerneldiff/cache/kerneldiff/*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/environments-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/uv-*
          !${{ runner.temp }}/kerneldiff/cache/kerneldiff/trees-*
        key: kerneldiff-cache-${{ runner.os }}-${{ runner.arch }}-${{ steps.scope.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          kerneldiff-cache-${{ runner.os }}-${{ runner.arch }}-${{ steps.scope.outputs.name }}-
          kerneldiff-cache-${{ runner.os }}-${{ runner.arch }}-

    - id: environments
      name: Restore environments
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/cache/kerneldiff/environments-*
        key: kerneldiff-environments-${{ runner.os }}-${{ runner.arch }}-${{ steps.scope.outputs.name }}-
        restore-keys: kerneldiff-environments-${{ runner.os }}-${{ runner.arch }}-

    - id: state
      name: Restore the state
      if: inputs.base == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/state.json
        key: kerneldiff-state-${{ steps.scope.outputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: kerneldiff-state-${{ steps.scope.outputs.name }}-

    - id: watch
      name: Check the releases
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ inputs.base }}
        ARGUMENTS: ${{ inputs.arguments }}
        CPU_TORCH: ${{ inputs.cpu-torch }}
        LD_LIBRARY_PATH: ${{ steps.install.outputs.libraries }}
        SCOPE: ${{ steps.scope.outputs.name }}
      run: |
        home="$RUNNER_TEMP/kerneldiff"
        reports="$home/reports"
        export XDG_CACHE_HOME="$home/cache"
        [ "$CPU_TORCH" != true ] || export UV_TORCH_BACKEND=cpu
        rm -rf "$reports"
        mkdir -p "$reports"

        read -r -d '' -a flags <<< "$ARGUMENTS" || true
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
        # An upload replaces the alerts of its categories, and these override the upload's own.
        render --format sarif | sed "s|\"id\": \"kerneldiff/|&$SCOPE/|" > "$reports/report.sarif"
        cat "$reports/report.md" >> "$GITHUB_STEP_SUMMARY"
        count='import json, sys; print(sum(len(w["new_releases"]) for w in json.load(sys.stdin)["watched"]))'
        echo "new-releases=$("$home/venv/bin/python" -I -c "$count" < "$reports/report.json")" >> "$GITHUB_OUTPUT"
        echo "reports=$reports" >> "$GITHUB_OUTPUT"
        "$home/venv/bin/kerneldiff" cache prune --older-than 60
        if installed=$(ls -d "$XDG_CACHE_HOME"/kerneldiff/environments-*/*/ 2> /dev/null); then
          echo "environments=$(git hash-object --stdin <<< "$installed")" >> "$GITHUB_OUTPUT"
        fi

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

    # They are large, so only when the set of them has changed.
    - name: Save environments
      if: steps.watch.outputs.environments != '' && !endsWith(steps.environments.outputs.cache-matched-key, steps.watch.outputs.environments)
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/cache/kerneldiff/environments-*
        key: ${{ steps.environments.outputs.cache-primary-key }}${{ steps.watch.outputs.environments }}

    - name: Upload SARIF
      if: inputs.upload-sarif == 'true' && steps.watch.outputs.reports != '' && steps.watch.outputs.new-releases != '0'
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.watch.outputs.reports }}/report.sarif

    # Last, and not after a failed upload: a release that is marked as seen is not reported again.
    - name: Save the state
      if: inputs.base == '' && steps.watch.outputs.reports != ''
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kerneldiff/state.json
        key: ${{ steps.state.outputs.cache-primary-key }}

    - name: Pass or fail
      shell: bash
      env:
        CODE: ${{ steps.watch.outputs.exit-code }}
      run: exit "$CODE"
