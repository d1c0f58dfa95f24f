#!/usr/bin/env bash
# Run smoke_test.py on a Windows build of Python under Wine. Needs wine, micromamba, uv and GNU ld.
#   scripts/smoke_test_wine.sh CACHE_DIRECTORY [SCENARIO ...]
# CACHE_DIRECTORY keeps Python and the dependencies between runs. Delete it to upgrade them.
set -euo pipefail
repository=$(cd "$(dirname "$0")/.." && pwd)
cache_directory=$(realpath -m "${1:?usage: $0 CACHE_DIRECTORY [SCENARIO ...]}")
shift
for program in wine micromamba uv ld; do
  command -v "$program" >/dev/null || { echo "$program is not on PATH." >&2; exit 2; }
done
mkdir -p "$cache_directory"
cd "$cache_directory"

python_version=3.11
unset "${!PYTHON@}" # the host's settings, such as PYTHONUTF8, would hide the defaults of Windows
export WINEPREFIX="$PWD/prefix" WINEDEBUG=-all LC_ALL=C.UTF-8
export WINEDLLOVERRIDES="mscoree=;mshtml=;winedbg.exe=d" # no installer or debugger dialogs

run_wine() {
  # Python fails at startup with WinError 6 unless all three standard streams are pipes.
  true | wine "$@" 2>&1 | cat
}

install_packages() {
  uv pip install --quiet --target venv/Lib/site-packages --python-platform windows \
    --python-version "$python_version" "$@"
}

if [ ! -e setup-complete ]; then
  rm -rf python python-noarch
  micromamba create --quiet --yes --prefix "$PWD/python" --platform win-64 \
    --override-channels --channel conda-forge "python=$python_version"
  [ ! -d python/lib ] || mv python/lib python-noarch # Wine would confuse it with Lib
  wine wineboot --init
  wine winecfg -v win10
  # Extensions written in Rust import ProcessPrng from this DLL, which Wine 8 lacks.
  random_dll=$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll
  printf 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >forwarder.def
  [ -e "$random_dll" ] || ld -m i386pep --shared --entry 0 -o "$random_dll" forwarder.def
  # As in a student's installation, python.exe is then a launcher with Python as its child.
  run_wine python/python.exe -m venv --without-pip venv
  touch setup-complete
fi

install_packages --only-binary :all: --requirements "$repository/pyproject.toml"
install_packages --no-deps --reinstall "$repository"
ln -sfn Lib/site-packages/share venv/share # where --target puts JupyterLab's assets

# NumPy calls crealf, which Wine's ucrtbase lacks and the one beside python.exe has.
WINEDLLOVERRIDES+=";ucrtbase=n,b"
run_wine venv/Scripts/python.exe "Z:$repository/scripts/smoke_test.py" "$@"
