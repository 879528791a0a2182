#!/bin/sh
# Installs symgraph into a new conda environment, on Linux with glibc 2.17 or later.
set -eu
[ $# = 1 ] || { echo "usage: sh install/old-host.sh NEW_FOLDER" >&2; exit 2; }
# `conda create -y` would replace what is there.
[ ! -e "$1" ] || { echo "$1 exists already: name a new folder" >&2; exit 2; }
case $1 in /*) prefix=$1 ;; *) prefix=$PWD/$1 ;; esac
here=$(cd "$(dirname "$0")" && pwd)
conda=$(command -v micromamba || command -v mamba || command -v conda || echo "${MAMBA_EXE:-${CONDA_EXE:-}}")
[ -n "$conda" ] || { echo "this needs micromamba, mamba or conda on PATH" >&2; exit 2; }

# These have no wheel for glibc 2.17. cxxfilt takes the place of pycxxfilt, and uses libstdcxx.
"$conda" create -qy -p "$prefix" --override-channels -c conda-forge \
    python=3.12 pip 'py-lief>=0.17.6,<2' 'numpy>=2.0' 'pygraphviz>=2.0' libstdcxx
python=$prefix/bin/python
others=$("$python" -I -c '
import re, sys, tomllib
with open(sys.argv[1], "rb") as file:
    needs = tomllib.load(file)["project"]["dependencies"]
print(*(each for each in needs if not re.match(r"(lief|pycxxfilt)\b", each)), sep="\n")
' "$here/../pyproject.toml")
printf '%s\ncxxfilt>=0.3\n' "$others" > "$prefix/requirements.txt"
"$python" -I -m pip install -q --only-binary :all: -r "$prefix/requirements.txt"
"$python" -I -m pip install -q --no-deps "$here/.."
echo "Installed $prefix/bin/symgraph"
