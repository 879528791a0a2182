"""Made-up secrets go in by every way, and must come out by none."""

import base64
import gzip
import io
import json
import os
import random
import re
import string
import subprocess
import sys
import tarfile
import time
import zipfile

import pytest

from symgraph.cli import main
from symgraph.commands.run.command_line import without_arguments
from symgraph.model import secrets
from symgraph.model.secrets import masked
from tests.environments import Prefix
from tests.toolchain import library, program

PLACES = [
    "https://bob:{}@example.test/simple",
    "https://{}@example.test/1",
    "https://{}:x@example.test/",
    "postgres://bob:a/b@{}@db/x",
    "redis://:{}@db:6379",
    "https://example.test/t/{}/main",
    "https://example.test:8080/repo/t/{}/main/linux-64",
    "https://example.test/x.whl?X-Amz-Signature={}&b=1",
    "https://example.test/#access_token={}",
    "/work/https:/bob:{}@example.test",
    "HF_TOKEN={}",
    "PGPASSWORD='a {}'",
    "AWS_SECRET_ACCESS_KEY={}",
    "Server=db;Pwd={}",
    "password: {}",
    '{{"api_key": "{}"}}',
    "--password {}",
    "--api-key={}",
    "curl -u bob:{}",
    "Authorization: Basic {}",
    "Bearer {}",
    "ghp_{0}{0}{0}",
    "sk-proj-{0}{0}",
    "DB_PASSWORD_PROD={}",
    "password:{}",
    "['prog', '--password', '{}']",
    "mysql -uroot -h db -p{}",
    "root:{}@tcp(db:3306)/x",
    "API_KEYS={}",
    'os.environ["HF_TOKEN"] = "{}"',
    "Max retries exceeded with url: /t/ab-{}/main/repodata.json",
    "https://example.test/{}/team/simple/",
]
SOUND = [
    "git+ssh://git@example.test/x/y.git@main",
    "https://example.test:8080/pkg@1.0/x.whl#sha256=abc",
    "LD_LIBRARY_PATH=/x/lib:/opt/python@3.11/lib://a/t",
    "`conda install -y tiktoken=0.5.1=py311_0 secret==1 'asttokens>=2'`",
    "/usr/bin/passwd: error while loading shared libraries: libsecret: cannot open",
    "undefined symbol: get_token: libx.so.1",
    "llvm::Token::operator=(llvm::Token const&) memcpy@GLIBC_2.14 hf_field_name_of_a_protocol_tree",
    "https://example.test/packages/source/t/torch/0a1b2c3d4e5f60718293a4b5/torch.tar.gz",
    "//server/t/project/lib.dll /runs/sort_key=a3/env/lib/x.so sk-learn-experiments-2024/lib",
    "tiktoken: ImportError: wrong signature: PyObject *(int), invalid token: <EOF>",
    "docker run -u 1000:1000 image conda install tiktoken=0",
    "`symgraph fix /tmp/t/env -e LD_LIBRARY_PATH=/opt/lib`",
]


def secret(seed):
    return "Zq7" + "".join(random.Random(seed).choices(string.ascii_letters + string.digits, k=13))


def leaks(text):
    # The packed text must go: by chance it can spell anything.
    text = re.sub(r"H4sI[\w+/=]+", lambda m: gzip.decompress(base64.b64decode(m[0])).decode(), text)
    return re.findall("(?i).{0,60}Zq7.{0,20}", text)[:5]


@pytest.mark.parametrize("place", PLACES)
def test_a_secret_is_known_by_its_place_or_shape(place):
    once = masked(f"failed ({place.format(secret(place))}) twice")
    assert (leaks(once), masked(once)) == ([], once)
    assert once.startswith("failed (")
    assert once.endswith(" twice")


@pytest.mark.parametrize("text", SOUND)
def test_what_only_looks_like_one_stays(text):
    assert masked(text) == text


def test_a_password_that_is_also_a_folders_name_spoils_no_path(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", [])
    secrets.learn_variables({"DB_PASSWORD": "my-project"})
    paths = "/home/my-project/env my-project/lib old-my-project my-project.so"
    assert masked(f"my-project in {paths}") == f"*** in {paths}"


def test_an_argument_that_a_command_prints_again_is_masked(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", [])
    secrets.learn_arguments(["-p", secret(1), f"--pw={secret(2)}", "torchvision", "libFooBar.so"])
    assert masked(f"{secret(1)} {secret(2)} torchvision libFooBar.so") == (
        "*** *** torchvision libFooBar.so"
    )


def test_a_name_in_a_variable_that_only_may_be_a_secret_spoils_nothing(monkeypatch):
    monkeypatch.setattr(secrets, "_learnt", [])
    names = ["python3.11", "x86_64-linux-gnu", "sentence_transformers", "/gone/folder"]
    secrets.learn_variables({f"CACHE{place}_KEY": name for place, name in enumerate(names)})
    secrets.learn_variables({"INDEX": "https://john.smith@example.test/?tag=manylinux2014"})
    text = " ".join([*names, "john.smith", "manylinux2014"])
    assert masked(text) == text


@pytest.mark.parametrize("piece", ["a://", "a://b:", "token: a", " --", "eyJ", " -u ", "a://?a="])
def test_a_long_text_takes_no_time(piece):
    start = time.process_time()
    masked(piece * 20_000)
    assert time.process_time() - start < 2


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ("sh -e job.sh x", "sh job.sh"),
        ("sh -ec job.sh", "sh"),
        ("PY -u -X dev train.py --password x", "PY train.py"),
        ("PY -c train.py", "PY"),
        ("PY -m pkg.main x", "PY -m pkg.main"),
        ("PY -mpkg x", "PY -m pkg"),
        ("env A=x PY train.py x", "env PY train.py"),
        ("torchrun --key x train.py x", "torchrun train.py"),
        ("client -m x", "client"),
    ],
)
def test_of_a_command_only_the_script_or_module_is_kept(tmp_path, monkeypatch, typed, kept):
    monkeypatch.chdir(tmp_path)
    for name in ("job.sh", "train.py"):
        (tmp_path / name).touch()
    typed, kept = (text.replace("PY", sys.executable).split() for text in (typed, kept))
    assert list(without_arguments(typed)) == kept


INIT = """
import os
if os.getenv("PLAIN") and os.environ.get("TYPED", 1) and os.getenv("IN_IMAGE", 1):
    import json
if os.getenv("ACTIVATED", 1):
    from . import _ext
"""
RAISES = """
import os
copy = dict(os.environ)
raise ImportError(f"{os.environ['PLAIN'][:10].upper()} {os.getenv('TYPED')} {copy['COPIED']}")
"""
MISSING = "ImportError: libgone.so: cannot open shared object file: No such file or directory"

# Each takes arguments of its own, and all are given the same variables.
SCANS = [
    "scan env",
    "scan image.tar",
    "load -p env demo raises",
    "tree EXT",
    "why libgone.so -p env",
]
SCANS += ["explain log -p env", "diff old.json env", "diff env old.json", "fix env --offline"]
SCANS += ["verify env"]
SCANS += ["fix --log log -p env --offline", "audit demo-1-py3-none-linux_x86_64.whl"]
GRAPHS = ["graph env", "graph image.tar", "graph -p env --load demo --load raises"]
RUNS = ["run -- ./needy URL --db SECRET", "run -- sh -c SCRIPT x --password TOLD"]
SLIPS = ["scan URL", "scan env --exe URL", "scan env -e URL", "load URL", "why URL -p env", "URL"]
SLIPS += ["explain URL", "diff URL env", "audit URL", "rules URL", "run -- A=SECRET x", "tree URL"]
LINES = [f"{line} -v --format {form}" for line in SCANS for form in ("text", "json", "sarif")]
LINES += [f"{g} --format {f}" for g in GRAPHS for f in ("html", "svg", "dot", "graphml", "json")]
LINES += [f"fix -y -v --format {form} -- ./needy URL --db SECRET" for form in ("text", "json")]
LINES += [
    line.replace("run", f"run -v --format {form} -o -")
    for line in RUNS
    for form in ("text", "json", "sarif", "html")
]

# One process takes all the lines, with its real streams, so that the test is quick.
DRIVER = """
import json, sys
from symgraph.cli import main
from symgraph.model import secrets
for words in json.load(sys.stdin):
    secrets._learnt.clear()
    try:
        main(words)
    except SystemExit as ending:
        print("\\nSTATUS", ending.code, flush=True)
"""


def image_of(folder, variables):
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as files:
        files.add(folder / "env", "opt/env")
    settings = ["PATH=/opt/env/bin", *(f"{name}={value}" for name, value in variables.items())]
    config = {"Env": settings, "Cmd": ["python3", "--db", secret("cmd")]}
    parts = {
        "0/layer.tar": layer.getvalue(),
        "config.json": json.dumps(
            {"os": "linux", "architecture": "amd64", "config": config}
        ).encode(),
        "manifest.json": b'[{"Config": "config.json", "Layers": ["0/layer.tar"]}]',
    }
    with tarfile.open(folder / "image.tar", "w") as image:
        for name, data in parts.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            image.addfile(member, io.BytesIO(data))


@pytest.mark.skipif(sys.platform != "linux", reason="builds for Linux, and runs a command")
def test_no_command_writes_a_secret(tmp_path):
    env, url = Prefix(tmp_path / "env"), PLACES[0].format(secret("url"))
    gone = library(tmp_path / "libgone.so")
    extension = env.extension("demo._ext", needs=[gone], runpath=PLACES[5].format(secret("path")))
    program(tmp_path / "needy", "int main() {}", needs=[gone])
    gone.unlink()
    source = env.module("demo/__init__.py", INIT)
    env.pip("demo", "1", extension, source, env.module("raises.py", RAISES))
    (env.root / "conda-meta/state").write_text(json.dumps({"env_vars": {"ACTIVATED": secret(1)}}))
    variables = {"PLAIN": secret(2), "COPIED": secret(3), "PYTHONPATH": url, "A_TOKEN": secret(4)}
    variables["LD_LIBRARY_PATH"] = PLACES[0].format(secret("folder"))
    image_of(tmp_path, variables | {"IN_IMAGE": secret(5)})
    with zipfile.ZipFile(tmp_path / SCANS[-1].split()[1], "w") as wheel:
        for path in (extension, source, env.site / "demo-1.dist-info/METADATA"):
            wheel.write(path, path.relative_to(env.site))
    quoted = [place.format(secret(place)) for place in PLACES] + [secret(4)]
    quoted += ["x" * length + f" {url}" for length in range(230, 290, 5)]
    (tmp_path / "log").write_text(
        f'  File "{source}", line 6, in <module>\n'
        + "".join(
            f"{MISSING} {t}\n".replace("gone", "gone" + "x" * n) for n, t in enumerate(quoted)
        )
    )
    old = {"schema": 1, "binaries": 0, "findings": [], "packages": [], "libraries": [], "host": {}}
    (tmp_path / "old.json").write_text(json.dumps(old | {"variables": {"SAVED": secret(6)}}))

    stand_for = {"URL": url, "SECRET": secret(7), "TOLD": secret(8), "EXT": str(extension)}
    stand_for["A=SECRET"] = f"A={secret(9)}"
    stand_for["SCRIPT"] = f'echo "{MISSING} $2 $A_TOKEN" >&2; exit 1'
    commands = [[stand_for.get(word, word) for word in line.split()] for line in LINES + SLIPS]
    for words in commands[: -len(SLIPS)]:
        words[1:1] = ["--jobs=0", *["-e", f"TYPED={secret(10)}"] * (words[0] != "run")]
    assert {words[0] for words in commands} >= set(main.commands)
    ended = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=json.dumps(commands),
        cwd=tmp_path,
        env=variables | {"PATH": os.defpath, "SYMGRAPH_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
        check=True,
    )
    statuses = re.findall(r"(?m)^STATUS (.*)", ended.stdout)
    assert len(statuses) == len(commands)
    assert [line for line, status in zip(LINES, statuses, strict=False) if status == "2"] == []
    own_words = f"{MISSING} {secret(8)} {secret(4)}\n"  # what the command itself prints stays
    assert leaks(ended.stdout + ended.stderr.replace(own_words, "")) == []
    for name in ("PLAIN", "TYPED", "ACTIVATED", "IN_IMAGE", "SAVED"):
        assert f'"{name}"' in ended.stdout
