name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        # Ubuntu 24.04 refuses user namespaces, so Landlock confines checks there. The job `test` allows them.
        os: [ubuntu-24.04, macos-latest, windows-latest]
        python: ["3.11", "3.15"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    env:
      # The tests write their own files as UTF-8.
      PYTHONUTF8: "1"
    steps:
      - name: Keep line ends as they are committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m venv .venv
      - name: Use that environment
        shell: bash
        run: echo "$GITHUB_WORKSPACE/.venv/${{ runner.os == 'Windows' && 'Scripts' || 'bin' }}" >> "$GITHUB_PATH"
      - run: python -m pip install --editable ".[dev]"
      - run: python -m pytest --numprocesses 2 --dist worksteal -m "not slow" -ra

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: |
            ~/.cache/cascade-dev
            ~/.cache/huggingface
          key: tools-${{ hashFiles('scripts/tools.py', 'scripts/local_models.py') }}
      - name: Allow user namespaces, which Ubuntu forbids to ordinary users
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
