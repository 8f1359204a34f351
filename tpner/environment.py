"""Environment defaults that libraries read once, at import. `import tpner` applies them."""

import os
import sys

_TELEMETRY_DEFAULTS = {
    "HF_HUB_DISABLE_TELEMETRY": "1",  # huggingface_hub, hf_xet and transformers
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",  # datasets
    "ORT_DISABLE_TELEMETRY": "1",  # onnxruntime, which would also write a device id
    "RAY_USAGE_STATS_ENABLED": "0",
}
# By default an idle worker thread spins for milliseconds before it sleeps. On a busy machine it
# spends its CPU share waiting for a descheduled thread, at every parallel operation. A short spin
# still bridges the gap between consecutive operations on an idle machine.
_SPIN_DEFAULTS = {
    "GOMP_SPINCOUNT": "2000",  # GNU OpenMP, in iterations
    "KMP_BLOCKTIME": "0",  # Intel and LLVM OpenMP, in milliseconds
}
_HUB_TIMEOUTS = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
_MAX_HUB_TIMEOUT_SECONDS = 3600
"""Very large timeouts raise OverflowError in huggingface_hub's HTTP client."""


def configure_environment() -> None:
    """Disable telemetry and long OpenMP spins unless the user has set them; cap hub timeouts."""
    changes = {name: value for name, value in _TELEMETRY_DEFAULTS.items() if name not in os.environ}
    if not os.environ.keys() & {"OMP_WAIT_POLICY", *_SPIN_DEFAULTS}:
        changes |= _SPIN_DEFAULTS
    for name in _HUB_TIMEOUTS:
        timeout = os.environ.get(name, "")
        if timeout.isdecimal() and int(timeout) > _MAX_HUB_TIMEOUT_SECONDS:
            changes[name] = str(_MAX_HUB_TIMEOUT_SECONDS)
    os.environ.update(changes)

    # If imported before tpner, these have already copied the variables to constants of equal name.
    for module_name in "huggingface_hub.constants", "datasets.config":
        if module := sys.modules.get(module_name):
            for name in changes.keys() & vars(module).keys():
                setattr(module, name, int(changes[name]))
