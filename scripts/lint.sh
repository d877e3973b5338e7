#!/usr/bin/env bash
# Every formatter, linter and type checker. With FILES, clang-tidy (the slow one) reads only those.
set -euo pipefail
cd "$(dirname "$0")/.."

tracked() {
    git ls-files --cached --others --exclude-standard -- "$@"
}

tracked '*.c' '*.h' | xargs .venv/bin/clang-format --dry-run -Werror
.venv/bin/ruff format --check --quiet
.venv/bin/ruff check --quiet
.venv/bin/mypy
.venv/bin/python scripts/check_layout.py .
tracked '*.sh' '*.bash' dev .ci/run debian/postinst debian/postrm | xargs shellcheck -x
node_modules/.bin/eslint .
for project in $(tracked '*tsconfig.json'); do
    node_modules/.bin/tsc --noEmit --project "$project"
done
python_headers=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
if [ $# -gt 0 ]; then printf '%s\n' "$@"; else tracked '*.c'; fi |
    xargs -P "$(nproc)" -n 4 clang-tidy --quiet -p build-sanitize \
        --extra-arg=-isystem"$python_headers" --extra-arg=-Wno-unknown-warning-option 2> >(grep -v ' generated\.$' >&2)
echo "lint: clean"
