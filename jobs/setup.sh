#!/usr/bin/env bash
# Prepares a cluster node: setup.sh head|worker [PACKAGE]...
#
# The head installs this project and lists the versions that it got. A worker that starts days
# later is held to that list, so that all nodes have the same torch.
set -euo pipefail
role=${1:-head}
project=$(cd "$(dirname "$0")/.." && pwd)
python=~/raytst-env/bin/python
versions=~/raytst-versions.txt

# On a GPU, torch builds some kernels with Triton, which needs a C compiler and Python's headers.
if command -v nvidia-smi >/dev/null; then
  headers=$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
  if ! command -v gcc >/dev/null || [ ! -f "$headers/Python.h" ]; then
    sudo apt-get update && sudo apt-get install -y gcc python3-dev
  fi
fi
if [ ! -x "$python" ]; then
  python3 -c 'import ensurepip' || { sudo apt-get update && sudo apt-get install -y python3-venv; }
  python3 -m venv ~/raytst-env
fi
wanted=('ray==2.61.0' --editable "${project}[mlflow]" "${@:2}")
if [ "$role" = worker ]; then
  "$python" -m pip install --quiet --constraint "$versions" "${wanted[@]}"
else
  "$python" -m pip install --quiet "${wanted[@]}"
  "$python" -m pip list --format=freeze --exclude raytst > "$versions"
fi

# Ray runs each later command in a new login shell.
line='export PATH="$HOME/raytst-env/bin:$PATH"'
for file in ~/.profile ~/.bashrc; do
  grep -qsxF "$line" "$file" || echo "$line" >> "$file"
done
