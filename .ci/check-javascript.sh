#!/bin/bash
# Lints and type-checks the dashboard's script.
# Needs Node.js 20.19 or later, and installs its tools in the build folder.
set -euo pipefail

cd "$(dirname "$(realpath "$0")")/.."
tools=${CARGO_TARGET_DIR:-target}/javascript-tools

if ! cmp --silent .ci/javascript/package-lock.json "$tools/installed.json"; then
    command -v npm >/dev/null || { echo "error: npm is missing: install Node.js 20.19 or later" >&2 && exit 1; }
    install -D --mode=644 --target-directory="$tools" .ci/javascript/package{,-lock}.json
    (cd "$tools" && npm ci --ignore-scripts --no-audit --no-fund && cp package-lock.json installed.json)
fi
# It imports packages, so it must lie beside them.
cp .ci/javascript/eslint.config.mjs "$tools"

scripts=(crates/cli/src/dashboard/assets/*.js)
"$tools/node_modules/.bin/eslint" --config "$tools/eslint.config.mjs" --max-warnings 0 "${scripts[@]}"
"$tools/node_modules/.bin/tsc" --allowJs --checkJs --noEmit --strict --noUncheckedIndexedAccess \
    --target es2022 --module es2022 --moduleDetection force --lib es2022,dom "${scripts[@]}"
