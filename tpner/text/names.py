"""Lists of names, as users type them."""

import re
from collections.abc import Iterable


def split_names(names: Iterable[str]) -> list[str]:
    """Flatten a string, or several, of comma-separated names."""
    joined = names if isinstance(names, str) else ",".join(names)
    return [name.strip() for name in re.split("[,，、]", joined) if name.strip()]
