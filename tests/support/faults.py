"""Makes oneDNN go wrong inside a daemon, through tests/e2e/faulty_onednn.c."""

from support.daemon import BUILD


def faulty(fault, **narrowing):
    """The environment for a fault: faulty("spoil:convolution", impl="brg*", shape="1x8x*")."""
    return {
        "LD_PRELOAD": str(BUILD / "tests/e2e/faulty_onednn.so"),
        "ASAN_OPTIONS": "verify_asan_link_order=0",
        "FAULT": fault,
        **{f"FAULT_{name.strip('_').upper()}": str(value) for name, value in narrowing.items()},
    }
