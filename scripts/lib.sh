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
