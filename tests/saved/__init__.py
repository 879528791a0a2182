"""Reports of one small environment, saved by release 581c880 with `scan -o FILE.json`.

Never save them again: they show that old reports and baselines still work. The environment's path
is written as PREFIX, and the host's libraries are left out.
"""

from pathlib import Path

from tests.environments import Prefix
from tests.toolchain import library


def saved(name, prefix, folder):
    """A copy of a saved report, as if it had been made of `prefix`."""
    path = folder / name
    path.write_text((Path(__file__).parent / name).read_text().replace("PREFIX", str(prefix.root)))
    return path


def build(root):
    """Three causes. That release reported them in six errors and warnings."""
    prefix = Prefix(root)

    def user(name, symbol, needs, **record):
        source = f"void {symbol}(void); void use(void) {{ {symbol}(); }}"
        prefix.conda(
            name, "1.0", prefix.extension(name, source, needs=needs, rpath=prefix.lib), **record
        )

    # pip overwrote conda's library.
    talk = library(prefix.lib / "libtalk.so.1", "void talk_new(void) {}")
    prefix.conda("talk", "5.0", talk)
    user("chat", "talk_new", [talk])
    user("mail", "talk_new", [talk])
    prefix.pip("oldtalk", "4.0", library(talk, "void talk_old(void) {}"))

    # kit was forced in. It lacks a library and two symbols.
    core = library(prefix.lib / "libkit.so.1", "void kit_old(void) {} void iJIT(void) {}")
    extra = library(prefix.lib / "libkit_extra.so.1", "void extra(void) {}")
    user("draw", "kit_old", [core], depends=["kit <2"])
    user("paint", "kit_old", [core], depends=["kit <2"])
    user("trace", "iJIT", [core], depends=["kit <2"])
    user("plot", "extra", [extra], depends=["kit <2"])
    extra.unlink()
    prefix.conda("kit", "2.0", library(core, "void kit_new(void) {}"))

    # Two modules of one package lack a library. People import the one that sorts last.
    gone = library(prefix.lib / "libgone.so.1", "void gone(void) {}")
    sound = library(prefix.lib / "libsound.so.1", "void beep(void) {}")
    modules = [
        prefix.extension("gui.Audio", needs=[gone, sound], rpath=prefix.lib),
        prefix.extension("gui.Core", needs=[gone], rpath=prefix.lib),
    ]
    # Its core works, so those two are optional.
    modules += [prefix.extension("gui._base"), prefix.module("gui/__init__.py", "import gui._base")]
    prefix.pip("gui", "6.0", *modules)
    gone.unlink()
    return prefix
