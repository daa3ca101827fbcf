# Sourced by the other scripts: goes to the top of the checkout, and makes and activates .venv.
# The argument is what to install. PYTHON names the interpreter, which must be 3.11 or later.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ ! -x .venv/bin/pip ]; then
    if ! "${PYTHON:-python3}" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "error: whowhen needs Python 3.11 or later. Name one, as in PYTHON=python3.12 $0" >&2
        exit 2
    fi
    "${PYTHON:-python3}" -m venv .venv
fi
export PATH="$PWD/.venv/bin:$PATH"

wanted="$(echo "$PWD $1" | cat - pyproject.toml constraints.txt | cksum)"
if ! grep -qsxF "$wanted" .venv/installed; then
    echo "Installing into .venv" >&2
    python -m pip install --quiet --disable-pip-version-check --no-compile --constraint constraints.txt --editable "$1"
    # pip would compile on one core, and files that are seldom imported too.
    seldom='site-packages/(.*/tests|mypyc?|sympy/physics|transformers/models/(?!auto|llama|qwen[23]/)\w+)/'
    python -m compileall -qq -j0 -x "$seldom" .venv/lib || true  # like pip, pass over files for another Python
    echo "$wanted" >> .venv/installed
fi
