#!/usr/bin/env bash
# Prepares a cluster node: a Python environment with a pinned Ray and this project.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
environment=~/raytst-env

if [ ! -x "$environment/bin/python" ]; then
  python3 -c 'import ensurepip' || { sudo apt-get update && sudo apt-get install -y python3-venv; }
  python3 -m venv "$environment"
fi
"$environment/bin/python" -m pip install --quiet 'ray==2.61.0' --editable "$project"

# Ray runs each later command in a new login shell.
line='export PATH="$HOME/raytst-env/bin:$PATH"'
for file in ~/.profile ~/.bashrc; do
  grep -qsxF "$line" "$file" || echo "$line" >> "$file"
done
