# shellcheck shell=bash
# What the scripts share: installing what is missing, and nothing else.

# Runs a command as root.
as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_debian LIST: the packages named in a file, one a line, with `#` comments.
install_debian() {
    local package missing=()
    if ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian or Ubuntu: install what $1 lists yourself." >&2
        return
    fi
    while read -r package _; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done < <(grep -Ev '^\s*(#|$)' "$1")
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# install_npm FOLDER: what its lock file pins, unless that very lock file is installed already.
install_npm() {
    local stamp=$1/node_modules/.installed-lock.json
    cmp -s "$1/package-lock.json" "$stamp" && return
    (cd "$1" && npm ci --no-audit --no-fund >&2)
    cp "$1/package-lock.json" "$stamp"
}

# install_tool NAME VERSION COMMAND...: puts the program on PATH. If it is missing, it goes under target/tools:
# prebuilt where there is micromamba, and otherwise built by COMMAND, a `cargo install` or a `go install`.
install_tool() {
    local prefix=$PWD/target/tools/$1
    PATH=$PATH:$prefix/bin
    command -v "$1" >/dev/null && return
    echo "Installing $1" >&2
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1=$2" >&2
    elif command -v "$3" >/dev/null; then
        CARGO_INSTALL_ROOT=$prefix GOBIN=$prefix/bin "${@:3}" >&2
    else
        echo "Put $1 on PATH, or install $3 or micromamba to fetch it." >&2
        return 1
    fi
}
