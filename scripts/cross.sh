# shellcheck shell=bash disable=SC2154 # common.sh sets the variables, and must be sourced first.
# Unpacks Debian's packages for another release or processor, and builds for aarch64 on x86-64.
# Everything goes into the cache, so this machine's own packages and apt's state stay as they are.

# apt_for ARCH SUITE COMMAND ARGUMENT...: runs apt-get or apt-cache as on an empty system of that
# kind, with the mirror that apt already uses. Its state is in the folder $apt_state.
apt_for() {
    local state=$apt_state/$1-$2 mirror
    local options=(-o "APT::Architecture=$1" -o "APT::Architectures=$1" -o APT::Install-Recommends=false
        -o "Dir::State=$state" -o Dir::State::status=/dev/null -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/sources.list" -o "Dir::Etc::SourceParts=$state/parts"
        -o "APT::Sandbox::User=$(id -un)")
    if [[ ! -d $state ]]; then
        [[ -n $(debian_mirror) ]] || ((EUID)) || apt-get -qq update >&2
        mirror=$(debian_mirror)
        [[ -n $mirror ]] || { note "This needs Debian, with apt's lists up to date." && exit 1; }
        mkdir -p "$state"/{lists/partial,archives/partial,parts}
        echo "deb [check-valid-until=no] $mirror $2 main" >"$state/sources.list"
        apt-get -qq "${options[@]}" update --error-on=any >&2
    fi
    "$3" -qq "${options[@]}" "${@:4}"
}

debian_mirror() {
    # shellcheck disable=SC2016 # apt expands this itself
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p
}

debian_suite() {
    sed -n 's/^VERSION_CODENAME=//p' /etc/os-release
}

# unpack_package DEB FOLDER: also enters the package in a dpkg database there, which tells the
# licences of a library and the package that provides it. No script of the package is run.
unpack_package() {
    local database=$2/var/lib/dpkg name file
    # shellcheck disable=SC2016 # dpkg expands this itself
    name=$(dpkg-deb --show --showformat '${binary:Package}' "$1")
    [[ $(dpkg-deb --field "$1" Multi-Arch) == same ]] || name=${name%:*}
    dpkg-deb --fsys-tarfile "$1" | tar -C "$2" -xv --keep-directory-symlink |
        sed -E 's,^\./(s?bin|lib)/,./usr/\1/,; s,/$,,' |
        while read -r file; do echo "$2${file#.}"; done >"$database/info/$name.list"
    { dpkg-deb --field "$1" | sed '/^Conffiles:/d' && printf 'Status: install ok installed\n\n'; } >>"$database/status"
    for file in shlibs symbols; do
        dpkg-deb --info "$1" $file >"$database/info/$name.$file" 2>/dev/null || rm "$database/info/$name.$file"
    done
}

# need_arm64_root FOLDER PACKAGE...: unpacks these packages for arm64, with all that they need.
# It sets `fresh` if it had to do that.
need_arm64_root() {
    local folder=$1 suite apt_state=$1/apt file
    shift
    fresh=
    [[ $(cat "$folder/.complete" 2>/dev/null) != "$*" ]] || return 0
    note "Installing into $folder: Debian's packages for arm64"
    suite=$(debian_suite)
    rm -rf "$folder"
    mkdir -p "$folder"/usr/{bin,sbin,lib} "$folder/var/lib/dpkg"/{info,updates}
    ln -s usr/bin usr/sbin usr/lib "$folder"
    echo 1 >"$folder/var/lib/dpkg/info/format"
    apt_for arm64 "$suite" apt-get install -y --download-only "$@" >&2
    for file in "$apt_state/arm64-$suite"/archives/*.deb; do unpack_package "$file" "$folder"; done
    rm -r "$apt_state"
    # The linker on this machine would follow an absolute link out of the folder.
    find "$folder/usr/lib/aarch64-linux-gnu" -maxdepth 1 -lname '/*' |
        while read -r file; do ln -sfnr "$folder$(readlink "$file")" "$file"; done
    echo "$*" >"$folder/.complete"
    # shellcheck disable=SC2034 # the caller reads it
    fresh=1
}

# Sets `cross_options` and the environment, so that configure builds for aarch64.
use_aarch64_compiler() {
    local package libraries=()
    for package in "${build_packages[@]}" libcmocka-dev; do
        [[ $package != *-dev ]] || libraries+=("$package")
    done
    need_packages gcc-aarch64-linux-gnu
    LWPSTACK_SYSROOT=$(realpath -m "$cache/aarch64/sysroot")
    export LWPSTACK_SYSROOT
    need_arm64_root "$LWPSTACK_SYSROOT" "${libraries[@]}" ncurses-base
    local folder=$LWPSTACK_SYSROOT/usr/lib/aarch64-linux-gnu
    # With -B, this C library comes before any that was installed along with the compiler.
    export CC="aarch64-linux-gnu-gcc --sysroot=$LWPSTACK_SYSROOT -B$folder"
    export PKG_CONFIG_SYSROOT_DIR=$LWPSTACK_SYSROOT PKG_CONFIG_LIBDIR=$folder/pkgconfig
    # shellcheck disable=SC2034 # the caller reads it
    cross_options=(--host=aarch64-linux-gnu "--build=$(gcc -dumpmachine)")
}

# need_aarch64_environment NAME SPEC...: as need_environment, in the cache that arm64 guests use.
need_aarch64_environment() {
    CONDA_SUBDIR=linux-aarch64 MAMBA_PYC=false cache=$cache/aarch64 need_environment "$@"
}

need_aarch64_environments() {
    local version
    for version in 3.{9..14}; do
        need_aarch64_environment "python-$version" "python=$version"
    done
    for version in 3.13 3.14; do
        need_aarch64_environment "python-${version}t" "python-freethreading=$version"
    done
    need_aarch64_environment python-web-3.13 python=3.13 greenlet
    need_aarch64_python_2_7
    for version in 2.17 2.28 2.39; do
        need_aarch64_environment "glibc-$version" --no-deps "sysroot_linux-aarch64=$version"
    done
    # There is no gevent or trio for it. The guest's own Python stands in, with Debian's gevent.
    # Debian's trio is too old, and the package for x86-64 has only Python code.
    need_environment trio python=3.11 trio
    for version in web web-3.11; do
        install -D /dev/stdin "$cache/aarch64/envs/python-$version/bin/python" <<-END
			#!/bin/sh
			PYTHONPATH="$cache/envs/trio/lib/python3.11/site-packages" exec /usr/bin/python3 "\$@"
		END
    done
}

# The libraries that 2.7 was built with are not all to be had, so its package is installed alone, by
# its address. It runs with the guest's own, of which only libffi has had its name changed.
need_aarch64_python_2_7() {
    local prefix=$cache/aarch64/envs/python-2.7 address
    [[ ! -e $prefix/.complete ]] && conda_client >/dev/null || return 0
    address=$(CONDA_SUBDIR=linux-aarch64 "$(conda_client)" search --json --override-channels -c conda-forge \
        python=2.7.15 | grep -o 'https://[^"]*/python-2\.7\.15[^"]*' | sort -V | tail -n 1) || {
        note "No package of it was found: going without python=2.7 for aarch64"
        return 0
    }
    need_aarch64_environment python-2.7 "$address"
    [[ -e $prefix/.complete ]] || return 0
    ln -sf /usr/lib/aarch64-linux-gnu/libffi.so.8 "$prefix/lib/libffi.so.6"
    ln -sf /usr/lib/aarch64-linux-gnu/libz.so.1 "$prefix/lib"
}
