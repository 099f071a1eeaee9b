# Sourced by the other scripts: installs what is missing, inside the checkout, and puts it on the PATH.
#
#   . scripts/environment.sh
#   install_packages              # armining with its extras
#   install_packages dev peers    # also these dependency groups of pyproject.toml
#   ensure_java                   # Java, which only Spark needs
#   ensure_seaweedfs              # the S3 server of the tests
#   ensure_node                   # Node.js, for the JavaScript linter
#   ensure_geckodriver            # the WebDriver server for Firefox, if that is installed

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
TOOLS=$ROOT/.tools

install_packages() {
  local checksum marker group groups=()
  checksum=$(cat "$ROOT/pyproject.toml" "$ROOT/requirements.lock" | cksum)
  marker=$ROOT/.venv/installed$(printf -- '-%s' base "$@")
  if [[ ! -f $marker || $(<"$marker") != "$checksum" ]]; then
    ensure_uv
    for group in "$@"; do groups+=(--group "$group"); done
    "$ROOT/.venv/bin/python" -c "import sys; sys.exit(sys.version_info < (3, 15))" 2>/dev/null ||
      uv venv --quiet --clear --python "$(<"$ROOT/.python-version")" "$ROOT/.venv"
    echo "Installing the locked packages in $ROOT/.venv" >&2
    (cd "$ROOT" && uv pip install --quiet --python .venv --constraints requirements.lock \
      --editable '.[all]' ${groups[@]+"${groups[@]}"})
    echo "$checksum" >"$marker"
  fi
  export PATH=$ROOT/.venv/bin:$PATH
  python -m compileall -q "$ROOT/armining" # as installing a wheel does; PYTHONDONTWRITEBYTECODE may be set
}

ensure_uv() {
  PATH=$PATH:$TOOLS/uv/bin
  uv --version >/dev/null 2>&1 && return
  echo "Installing uv in $TOOLS/uv" >&2
  if python3 -m pip --version >/dev/null 2>&1; then
    python3 -m pip install --quiet --upgrade --target "$TOOLS/uv" uv
  else
    curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=$TOOLS/uv/bin sh
  fi
  PATH=$TOOLS/uv/bin:$PATH
  hash -r
}

ensure_java() {
  has_java && return
  export JAVA_HOME=$TOOLS/java/lib/jvm
  has_java && return
  echo "Spark needs Java 17 or later." >&2
  install_conda_package java 'openjdk 21.*'
  has_java
}

ensure_seaweedfs() {
  PATH=$PATH:$TOOLS/seaweedfs/bin
  command -v weed >/dev/null || install_conda_package seaweedfs seaweedfs
}

ensure_node() {
  PATH=$PATH:$TOOLS/node/bin
  command -v npx >/dev/null || install_conda_package node 'nodejs 26.*'
}

ensure_geckodriver() {
  PATH=$PATH:$TOOLS/geckodriver/bin
  command -v firefox >/dev/null || command -v firefox-esr >/dev/null || return 0
  command -v geckodriver >/dev/null || install_conda_package geckodriver geckodriver
}

# install_conda_package DIRECTORY_NAME SPECIFICATION [--no-deps]
install_conda_package() {
  ensure_uv
  echo "Installing $2 in $TOOLS/$1" >&2
  uv run --quiet --no-project --with py-rattler python "$ROOT/scripts/install_conda_package.py" "$TOOLS/$1" "${@:2}"
}

has_java() {
  [[ $("${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1) =~ version\ \"([0-9]+) ]] && ((BASH_REMATCH[1] >= 17))
}
