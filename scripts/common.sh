# shellcheck shell=bash
# Functions and paths that the scripts share. All progress messages go to standard error.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
# Root's cache is in /var/cache, where the ordinary user that some tests run as can read it.
((EUID)) && cache=${XDG_CACHE_HOME:-$HOME/.cache} || cache=/var/cache
cache=${LWPSTACK_CACHE:-$cache/lwpstack}

# Debian's own Python, which sees Debian's modules whatever else is on PATH.
system_python=/usr/bin/python3
[[ -x $system_python ]] || ! command -v python3 >/dev/null || system_python=$(command -v python3)

build_packages=(gcc make autoconf automake pkg-config libc6-dev libunwind-dev libelf-dev libdw-dev
    libiberty-dev libjansson-dev zlib1g-dev liblzma-dev uthash-dev libncurses-dev
    libdeflate-dev libbz2-dev ncurses-bin)

note() {
    echo "$*" >&2
}

# need_packages PACKAGE...: installs those that are missing, on top of what the build needs.
need_packages() {
    local wanted=("${build_packages[@]}" "$@") missing=() package as_root=()
    if ! command -v apt-get >/dev/null; then
        note "This is not Debian. Make sure that your system's versions of these are installed:"
        note "  ${wanted[*]}"
        return
    fi
    for package in "${wanted[@]}"; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    note "Installing: ${missing[*]}"
    if ((EUID != 0)); then
        # Under pip, nobody would see a prompt for the password.
        { [[ -t 2 ]] && command -v sudo >/dev/null; } || sudo -n true 2>/dev/null || {
            note "Cannot use sudo here. As root, run: apt-get install ${missing[*]}"
            return 1
        }
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get -qq update >&2 </dev/null
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install -y --no-install-recommends "${missing[@]}" >/dev/null </dev/null
}

conda_client() {
    command -v micromamba || command -v mamba || command -v conda
}

# need_environment NAME SPEC...: creates the conda environment $cache/envs/NAME from conda-forge.
# Without micromamba, mamba or conda, it only prints a note.
need_environment() {
    local prefix=$cache/envs/$1 client
    shift
    [[ ! -e $prefix/.complete ]] || return 0
    client=$(conda_client) || {
        note "No micromamba, mamba or conda: going without $*"
        return 0
    }
    note "Installing into $prefix: $*"
    rm -rf "$prefix"
    if "$client" create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2; then
        touch "$prefix/.complete"
    else
        rm -rf "$prefix"
        note "That failed: going without $*"
    fi
}

# need_npm_package NAME VERSION: installs it in $cache/npm.
need_npm_package() {
    [[ ! -d $cache/npm/node_modules/$1 ]] || return 0
    note "Installing into $cache/npm: $1"
    npm install --silent --prefix "$cache/npm" --ignore-scripts "$1@$2" >&2
}

need_pythons() {
    local version
    for version in 2.7 3.{4..15} 3.7.1 3.13.0 3.14.0; do
        need_environment "python-$version" "python=$version"
    done
    for version in 3.13 3.14; do
        need_environment "python-${version}t" "python-freethreading=$version"
    done
}

# Between them, these have each layout of greenlet, and old and new releases of gevent and trio.
need_web() {
    need_environment python-web python=3.12 gevent trio uvloop anyio gunicorn uvicorn fastapi aiohttp
    need_environment python-web-2.7 python=2.7 greenlet=0.4 gevent
    need_environment python-web-3.6 python=3.6 greenlet=1.1
    need_environment python-web-3.7 python=3.7 greenlet=1.1
    need_environment python-web-3.8 python=3.8 greenlet=1.1 gevent=21 trio uvloop
    need_environment python-web-3.9 python=3.9 greenlet=3.0
    need_environment python-web-3.10 python=3.10 greenlet=2
    need_environment python-web-3.11 python=3.11 greenlet=2
    need_environment python-web-3.13 python=3.13 greenlet=3.1
    need_environment python-web-3.14 python=3.14 gevent trio uvloop
    need_environment python-web-3.14t python-freethreading=3.14 greenlet trio
}

need_glibcs() {
    local version
    for version in 2.17 2.28 2.39; do
        need_environment "glibc-$version" --no-deps "sysroot_linux-64=$version"
    done
}

need_ml() {
    need_environment python-ml python=3.12 pytorch-cpu ray-core distributed setproctitle
}

need_horovod() {
    need_environment python-horovod python=3.9 'horovod=0.28.1=cpu*mpich*' 'pytorch=2.1.*=cpu*' 'numpy<2'
}

# configure_in FOLDER OPTION...: runs configure there, unless it last ran with the same options.
configure_in() {
    local folder=$1
    shift
    [[ -x $root/configure ]] || (cd "$root" && autoreconf --install 2>&1 | sed '/installing/d') >&2
    mkdir -p "$folder"
    if [[ ! -f $folder/Makefile || $(cat "$folder/options" 2>/dev/null) != "[$*]" ]]; then
        note "Building in $folder"
        (cd "$folder" && "$root/configure" --quiet PYTHON="$system_python" "$@" && make -s clean) >&2
        echo "[$*]" >"$folder/options"
    fi
}

build_in() {
    configure_in "$@"
    make -s -C "$1" -j "$(nproc)" >/dev/null
}
