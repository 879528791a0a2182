"""Prints the settings of `pip install` as JSON. Usage: pip_worker.py PREFIX [OPTION]...

It uses the pip that symgraph depends on, so no code of the environment runs. pip has no public way
to list its settings and constraints. Importing it changes global state, so this runs as a script.
"""

import json
import sys
from typing import Any

_PLAIN_OPTIONS = (
    *("cert", "client_cert", "proxy", "timeout", "python"),
    *("use_user_site", "target_dir", "prefix_path", "root_path", "ignore_installed"),
)


def _settings(prefix: str, arguments: list[str]) -> dict[str, Any]:
    from pip._internal.commands import create_command
    from pip._internal.req.req_file import parse_requirements

    sys.prefix = prefix or sys.prefix  # pip looks there for the environment's own pip.conf
    command: Any = create_command("install")
    options, _ = command.parse_args(["--no-input", "--no-cache-dir", *arguments])
    session = command._build_session(options)
    finder = command._build_package_finder(options, session)
    # A constraint file may name more indexes, so these are read first.
    pins = [
        [line.requirement, line.line_source]
        for file in options.constraints
        for line in parse_requirements(file, session, finder, options, constraint=True)
        if not line.is_editable
    ]
    newest = getattr(options, "uploaded_prior_to", None)
    return {name: getattr(options, name) for name in _PLAIN_OPTIONS} | {
        "indexes": [] if finder.search_scope.no_index else finder.index_urls,
        "find_links": finder.find_links,
        "trusted_hosts": list(finder.trusted_hosts),
        "no_binary": sorted(finder.format_control.no_binary),
        "newest": newest and newest.isoformat(),
        "pins": pins,
    }


if __name__ == "__main__":
    try:
        print(json.dumps(_settings(sys.argv[1], sys.argv[2:])))
    except Exception as error:
        sys.exit(str(error))
