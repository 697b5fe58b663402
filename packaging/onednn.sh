# shellcheck shell=bash
# The part of deps.sh that finds oneDNN, or installs it by the first route that works.

ONEDNN_NEEDED='oneDNN 3.1 or later, built for OpenMP'
CONDA_ONEDNN='onednn=3.13.4=omp_*'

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

install_onednn() {
    die "not yet"
}
