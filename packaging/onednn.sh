# shellcheck shell=bash
# The part of deps.sh that finds oneDNN, or installs it by the first route that works.

ONEDNN_NEEDED='oneDNN 3.1 or later, built for OpenMP'
CONDA_ONEDNN='onednn=3.13.4=omp_*'
# oneDNN 3.2, Intel's last CPU build for GNU OpenMP there.
PYPI_ONEDNN='onednn-devel-cpu-gomp==2023.2.0'

# Whether the oneDNN in the prefix $1 will do; with no prefix, the one that the compiler finds.
# Native kernels share its OpenMP threads, so a build for TBB or SYCL will not.
onednn_is_usable() {
    [[ -z $1 || -e $1/lib/libdnnl.so && -e $1/include/oneapi/dnnl/dnnl.h ]] || return
    preprocesses ${1:+-isystem "$1/include"} <<'END'
#include <oneapi/dnnl/dnnl_config.h>
#include <oneapi/dnnl/dnnl_version.h>
#if DNNL_VERSION_MAJOR * 100 + DNNL_VERSION_MINOR < 301 || DNNL_CPU_RUNTIME != DNNL_RUNTIME_OMP
#error
#endif
END
}

# Prints the prefix of the oneDNN to use, which is empty for the system's. Fails if there is none.
find_onednn() {
    if [[ -n $ONEDNN_PREFIX ]]; then
        onednn_is_usable "$ONEDNN_PREFIX" && realpath -s "$ONEDNN_PREFIX"
    else
        onednn_is_usable "" || { onednn_is_usable "$DEPS/onednn" && echo "$DEPS/onednn"; }
    fi
}

onednn_from_apt() {
    have apt-get || return
    apt_update_once
    local version
    version=$(LC_ALL=C apt-cache policy libdnnl-dev | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
    dpkg --compare-versions "${version:-0}" ge 3.1 && apt_install libdnnl-dev
}

onednn_from_conda() {
    have "$1" || return
    say "Installing $CONDA_ONEDNN from conda-forge into $DEPS/onednn with $1"
    "$1" create --quiet --yes --prefix "$DEPS/onednn" --override-channels --channel conda-forge \
        "$CONDA_ONEDNN" >/dev/null
}

# The wheels hold no Python, only lib/ and include/, which pip puts under the prefix.
onednn_from_pypi() {
    say "Installing Intel's $PYPI_ONEDNN from PyPI into $DEPS/onednn"
    make_venv "$DEPS/onednn/venv" &&
        "$DEPS/onednn/venv/bin/python" -m pip install --quiet --only-binary :all: \
            --prefix "$DEPS/onednn" "$PYPI_ONEDNN" &&
        rm -r "$DEPS/onednn/venv"
}

install_onednn() {
    [[ -z $ONEDNN_PREFIX ]] || die "ONEDNN_PREFIX=$ONEDNN_PREFIX does not hold $ONEDNN_NEEDED."
    [[ ! -e $DEPS/onednn ]] || die "$DEPS/onednn does not hold $ONEDNN_NEEDED. Delete it and retry."
    mkdir -p "$DEPS"
    # A half-installed folder must not be found later.
    trap 'rm -rf "$DEPS/onednn"' EXIT
    local route
    for route in apt 'conda micromamba' 'conda mamba' 'conda conda' pypi; do
        # shellcheck disable=SC2086 # a function's suffix and its argument
        if onednn_from_$route && find_onednn >/dev/null; then
            trap - EXIT
            return
        fi
        rm -rf "$DEPS/onednn"
    done
    die "Could not install $ONEDNN_NEEDED." \
        "Build it from source, and give its folder to make as ONEDNN_PREFIX=DIR."
}
