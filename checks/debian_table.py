"""Write symgraph/installers/debian.txt from Debian's file index. Run it on x86-64 Debian.

    python -m checks.debian_table [LISTS]

LISTS is a folder of apt's lists that includes Contents. By default they are fetched, into a
temporary folder. A package is kept if at least three others depend on it, which leaves out the
private libraries of single programs, if Debian keeps it for old binaries, or if host.toml names
one of its libraries.
"""

import platform
import re
import tempfile
import tomllib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from checks.harness import CHECKOUT, argument_parser, output_of, run

FOLDER = CHECKOUT / "symgraph/installers"
FEWEST_USERS = 3
_LIBRARY = re.compile(
    r"(?:usr/)?lib/(?:x86_64-linux-gnu/(?:blas/|lapack/)?)?(lib[\w.+-]+\.so(?:\.\d+)*) +(\S+)$"
)
_CONTENTS = "Acquire::IndexTargets::deb::Contents-deb::"


def fetch_lists(folder: Path) -> None:
    (folder / "partial").mkdir()
    settings = [
        f"Dir::State::Lists={folder}",
        f"Dir::Cache={folder}",
        f"{_CONTENTS}MetaKey=$(COMPONENT)/Contents-$(ARCHITECTURE)",
        f"{_CONTENTS}ShortDescription=Contents",
        f"{_CONTENTS}Description=Contents",
    ]
    run("apt-get", "update", *(f"-o{each}" for each in settings))


def lines_of(folder: Path, pattern: str) -> Iterator[str]:
    for path in sorted(folder.glob(pattern)):
        command = ["/usr/lib/apt/apt-helper", "cat-file", path]
        yield from output_of(*command, errors="replace").splitlines()


def table(lists: Path) -> dict[str, list[str]]:
    users = Counter(
        name
        for line in lines_of(lists, "*_Packages*")
        if line.startswith("Depends:")
        for name in set(re.findall(r"[:,|] ([a-z0-9][\w.+-]+)", line))
    )
    owners = defaultdict(list)
    for found in filter(None, map(_LIBRARY.match, lines_of(lists, "*_Contents-amd64*"))):
        names = (owner.rpartition("/")[2] for owner in found[2].split(","))
        if found[2].startswith("oldlibs/"):
            users[found[2].removeprefix("oldlibs/")] += FEWEST_USERS
        owners[found[1]] += (name for name in names if not name.endswith(("-dev", "-dbg")))
    wanted = tomllib.loads((FOLDER / "host.toml").read_text())["conda"]
    packages = defaultdict(list)
    for library, names in sorted(owners.items()):
        package = max(sorted(names), key=users.__getitem__, default="")
        # libz.so.1.2.13 is only the file behind the name that the loader looks for.
        longer = re.fullmatch(r"(.*\.so\.\d+)(\.\d+)(\.\d+)+", library)
        is_target = longer and (longer[1] in owners or longer[1] + longer[2] in owners)
        if package and not is_target and (users[package] >= FEWEST_USERS or library in wanted):
            packages[package].append(library)
    return packages


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("lists", nargs="?", type=Path, metavar="LISTS")
    lists = parser.parse_args().lists
    with tempfile.TemporaryDirectory() as temporary:
        if not lists:
            fetch_lists(Path(temporary))
        rows = table(lists or Path(temporary))
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    heading = f"# Each package, then its libraries. From {system}, by checks/debian_table.py.\n"
    body = (f"{package} {' '.join(rows[package])}\n" for package in sorted(rows))
    (FOLDER / "debian.txt").write_text(heading + "".join(body), "ascii")
