#!/usr/bin/env bash
# Install programs from conda-forge into a folder: conda_install.sh FOLDER PACKAGE...
set -euo pipefail
folder=$1
shift
tool=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "This needs micromamba, mamba or conda, to install: $*" >&2
  exit 1
}
"$tool" create --yes --quiet --prefix "$PWD/$folder" --override-channels --channel conda-forge "$@"
