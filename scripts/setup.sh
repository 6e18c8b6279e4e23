# shellcheck shell=bash
# Shared by the targets: packages, builds and the tests' Python. Sourcing it enters the checkout.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BUILD_PACKAGES=(
    gcc libc6-dev make cmake pkg-config python3 python3-dev python3-yaml libmicrohttpd-dev
    libjansson-dev libcurl4-openssl-dev libseccomp-dev libsqlite3-dev nettle-dev zlib1g-dev
    libidn2-dev libssl-dev libzip-dev libgnutls28-dev libpq-dev
)
# What programs expect to find. The service runs without any of it. The Debian package and the
# container image use this list too. Releases differ, so A|B means the first that apt knows.
SANDBOX_PACKAGES=(
    g++ libssl-dev nodejs npm esbuild tzdata ca-certificates
    fontconfig fonts-dejavu-core fonts-wqy-microhei fonts-noto-cjk
    python3-venv python3-pip python3-ipython python3-cloudpickle python3-pytest python3-tqdm
    python3-numpy python3-pandas python3-pyarrow python3-scipy python3-sympy python3-sklearn
    python3-statsmodels python3-matplotlib python3-seaborn python3-plotly python3-nbformat
    python3-pil python3-openpyxl python3-docx python3-reportlab "python3-pypdf|python3-pypdf2"
    python3-requests python3-bs4 python3-lxml python3-jinja2 python3-yaml python3-tabulate
    python3-pickleshare
)
# The other built-in languages. They are large, so only the tests install them.
LANGUAGE_PACKAGES=(default-jdk-headless golang-go rustc r-base-core ruby php-cli php-mbstring)
TEST_PACKAGES=(
    libcmocka-dev bubblewrap curl wget jq openssl procps sqlite3 util-linux haproxy dpkg-dev file
    python3-ipykernel python3-altair python3-numba git postgresql-client
)

as_root() {
    if [[ $EUID -eq 0 ]]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        echo "This needs root, and sudo is not installed: $*" >&2
        return 1
    fi
}

is_installed() {
    # NodeSource's nodejs has an npm of its own, and conflicts with Debian's.
    [[ $1 == npm && -x /usr/bin/npm ]] && return
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | head -n 1) == installed ]]
}

# Without apt, names what the build cannot find. Other distributions name their packages otherwise.
require_build_tools() {
    local missing=() name
    for name in cc make cmake pkg-config python3; do
        command -v "$name" >/dev/null || missing+=("the $name command")
    done
    for name in python3 libmicrohttpd gnutls jansson libcurl libidn2 libpq libseccomp libzip openssl sqlite3 nettle zlib; do
        pkg-config --exists "$name" 2>/dev/null || missing+=("the development files of $name")
    done
    PATH=/usr/bin:$PATH python3 -c 'import yaml' 2>/dev/null || missing+=("Python's yaml module")
    if [[ ${#missing[@]} -gt 0 ]]; then
        echo "This is not Debian or Ubuntu. Install these, then try again:" >&2
        printf '  %s\n' "${missing[@]}" >&2
        return 1
    fi
}

update_package_lists() {
    [[ -n ${lists_are_updated:-} ]] || { as_root apt-get update -qq >&2 && lists_are_updated=1; }
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        require_build_tools
        return
    fi
    local missing=() name
    for name in "$@"; do
        is_installed "$name" || missing+=("$name")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    echo "Installing: ${missing[*]}" >&2
    update_package_lists &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Asks about all of its A|B arguments at once, since apt can take a second to read its lists.
look_up_packages() {
    local names
    IFS='| ' read -ra names <<<"$*"
    known_packages=$(apt-cache madison "${names[@]}" 2>/dev/null | awk '/ Packages$/ { print $1 }')
}

is_available() {
    grep -qxF "$1" <<<"$known_packages"
}

# first_that TEST 'A|B': prints the first name that passes the test.
first_that() {
    local name
    for name in ${2//|/ }; do
        if "$1" "$name"; then
            echo "$name"
            return
        fi
    done
    return 1
}

# Installs those that this distribution has. The others are noted, so that apt is asked only once.
install_available_packages() {
    command -v apt-get >/dev/null || return 0
    local note missing=() available=() entry name
    note=build/unavailable-$(sed -n 's/^\(VERSION_\)\?ID=//p' /etc/os-release | tr -cd '[:alnum:].')
    for entry in "$@"; do
        first_that is_installed "$entry" >/dev/null || grep -qsxF "$entry" "$note" ||
            missing+=("$entry")
    done
    [[ ${#missing[@]} -gt 0 ]] || return 0
    update_package_lists && look_up_packages python3 "${missing[@]}" || return
    # Without a network, the update only warns, and every package would then seem to be lacking.
    is_available python3 || return
    for entry in "${missing[@]}"; do
        if name=$(first_that is_available "$entry"); then
            available+=("$name")
        else
            echo "This distribution has no $entry. To look for it again, delete $note." >&2
            mkdir -p build && echo "$entry" >>"$note"
        fi
    done
    install_packages "${available[@]}"
}

install_service_packages() {
    install_packages "${BUILD_PACKAGES[@]}"
    install_available_packages "${SANDBOX_PACKAGES[@]}" ||
        echo "Going on without some libraries: programs that need them will fail." >&2
}

# Installing Prometheus would start it, so its checker is only unpacked.
provide_promtool() {
    local tools=$PWD/build/tools
    PATH=$PATH:$tools/usr/bin
    if command -v promtool >/dev/null || ! command -v apt-get >/dev/null; then
        return
    fi
    echo "Unpacking promtool into $tools" >&2
    mkdir -p "$tools"
    (cd "$tools" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; })
    dpkg-deb --extract "$tools"/prom*.deb "$tools"
    rm "$tools"/prom*.deb
}

# Installing PostgreSQL's server would create a cluster and start it, so it too is only unpacked.
provide_postgresql() {
    local tools=$PWD/build/tools package libraries
    if compgen -G "/usr/lib/postgresql/*/bin/initdb" >/dev/null ||
        compgen -G "$tools/usr/lib/postgresql/*/bin/initdb" >/dev/null || ! command -v apt-get >/dev/null; then
        return
    fi
    echo "Unpacking PostgreSQL into $tools" >&2
    update_package_lists
    package=$(apt-cache depends postgresql | awk '/Depends: postgresql-[0-9]+$/ { print $2 }')
    # LLVM is large, and only compiles queries, which the tests turn off.
    mapfile -t libraries < <(apt-cache depends "$package" | awk '/ Depends: lib/ && !/llvm/ { print $2 }')
    install_packages "${libraries[@]}"
    mkdir -p "$tools"
    (cd "$tools" && apt-get download -qq "$package")
    dpkg-deb --extract "$tools/$package"_*.deb "$tools"
    rm "$tools/$package"_*.deb
}

# build_into DIRECTORY [CMAKE_OPTION...]
build_into() {
    local directory=$1 log
    log=$(mktemp)
    echo "Building into $directory/" >&2
    if ! { cmake -B "$directory" "${@:2}" && cmake --build "$directory" -j "$(nproc)"; } >"$log" 2>&1; then
        cat "$log" >&2
        rm "$log"
        return 1
    fi
    rm "$log"
}

# Puts pytest, the linters and the client libraries first on PATH.
enter_test_python() {
    local venv=${CORDON_TEST_VENV:-$PWD/build/venv} wanted
    wanted=$(cat tests/requirements/*.txt | sha256sum)
    if [[ $(cat "$venv/installed" 2>/dev/null) != "$wanted" ]]; then
        echo "Installing tests/requirements/ into $venv" >&2
        /usr/bin/python3 -m venv "$venv"
        cat tests/requirements/*.txt | "$venv/bin/pip" install -q -r /dev/stdin
        echo "$wanted" >"$venv/installed"
    fi
    PATH=$venv/bin:$PATH
}

# Ubuntu has Chromium only as a snap. Where there is no real one, Playwright fetches its own build.
provide_browser() {
    local note=build/browser-libraries
    install_available_packages chromium-headless-shell || true
    if PYTHONPATH=tests python -c 'from support import browser; exit(not browser.installed_browser())'; then
        return
    fi
    if command -v apt-get >/dev/null && [[ ! -e $note ]]; then
        playwright install-deps chromium >&2 && mkdir -p build && touch "$note"
    fi
    playwright install --only-shell chromium >&2 ||
        echo "Going on without a browser: the tests that need one will fail." >&2
}

# Tests spend much of their time waiting, so there are more workers than two cores would suggest.
run_end_to_end_tests() {
    pytest -n 4 --dist loadfile "$@"
}

# prepare_tests DIRECTORY [CMAKE_OPTION...]: the tests then use that build.
prepare_tests() {
    install_service_packages
    install_packages "${TEST_PACKAGES[@]}" "${LANGUAGE_PACKAGES[@]}" \
        "lib$(basename "$(realpath /usr/bin/python3)")-testsuite"
    provide_promtool
    provide_postgresql
    enter_test_python
    provide_browser
    build_into "$1" -DCORDON_TESTS=ON -DCORDON_WERROR=ON "${@:2}"
    export CORDON_BUILD=$PWD/$1
}
