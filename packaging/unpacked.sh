# shellcheck shell=bash
# The part of deps.sh for Debian packages that are unpacked into $DEPS, because installing them
# would bring more than is wanted: Node.js with llhttp, and a running service with Prometheus.

apt_offers() {
    apt_update_once
    [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]]
}

# unpack_into FOLDER RECIPE PACKAGE...: RECIPE runs beside the packages' files and fills out/, which
# becomes $DEPS/FOLDER only when it is whole.
unpack_into() (
    local folder=$DEPS/$1 recipe=$2 scratch package
    shift 2
    say "Unpacking $* into $folder"
    mkdir -p "$DEPS"
    scratch=$(mktemp -d "$folder.XXXXXX")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch" || exit
    # apt warns if its own user cannot write here, so its messages are shown only on a failure.
    apt-get -qq download "$@" 2>errors || die "$(<errors)"
    for package in *.deb; do
        dpkg-deb --extract "$package" .
    done
    mkdir out
    "$recipe"
    rm -rf "$folder"
    mv out "$folder"
)

have_llhttp() {
    is_present llhttp.h || [[ -e $DEPS/llhttp/lib/libllhttp.a ]]
}

# Before version 9, llhttp takes malformed line ends and tokens unless it is built strict.
build_llhttp() {
    mkdir out/include out/lib
    cp usr/share/include/llhttp/llhttp.h out/include
    cp usr/share/doc/node-llhttp/copyright out
    $CC -O2 -fPIC -DLLHTTP_STRICT_MODE=1 -Iout/include -c usr/share/llhttp/*.c
    ar rcs out/lib/libllhttp.a ./*.o
}

install_llhttp() {
    have apt-get || die "There is no apt-get here. Install this system's package for llhttp 8 or later."
    if apt_offers libllhttp-dev; then
        apt_install libllhttp-dev
    else
        unpack_into llhttp build_llhttp node-llhttp
    fi
}

have_prometheus() {
    local PATH=$DEPS/prometheus:$PATH
    have prometheus && have promtool
}

keep_prometheus() {
    mv usr/bin/prometheus usr/bin/promtool out
}

install_prometheus() {
    have apt-get || die "There is no apt-get here. Put prometheus and promtool on the PATH."
    local packages=(prometheus)
    # It is a package of its own from Debian 13 on.
    if apt_offers promtool; then
        packages+=(promtool)
    fi
    unpack_into prometheus keep_prometheus "${packages[@]}"
}
