# Add to .gitlab-ci.yml. Set the variable KERNELDIFF_SOURCE to kerneldiff's wheel, or to git+ and its URL.
.kerneldiff:
  image: python:3.12
  variables:
    XDG_CACHE_HOME: $CI_PROJECT_DIR/.cache
    UV_TORCH_BACKEND: cpu
  cache:
    key: $CI_JOB_NAME
    when: always # A job that finds a regression fails, and must still keep its state.
    paths:
      - .kerneldiff-state.json
      - .cache/kerneldiff/results-*
      - .cache/kerneldiff/resolutions-*
      - .cache/kerneldiff/environments-*
  before_script:
    - pip install --quiet "$KERNELDIFF_SOURCE"
  after_script:
    - kerneldiff render report.json
    - kerneldiff render report.json --format html --output report.html
  artifacts:
    when: always
    paths: [report.json, report.html]

kerneldiff-watch:
  extends: .kerneldiff
  resource_group: kerneldiff-watch
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - kerneldiff watch --format json --output report.json

kerneldiff-bump:
  extends: .kerneldiff
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
      changes: ["**/*.{txt,lock,toml}", "**/Pipfile", "**/environment*.{yml,yaml}"]
  script:
    - git fetch --depth 1 origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - kerneldiff watch --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA" --format json --output report.json
