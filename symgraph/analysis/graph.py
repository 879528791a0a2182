"""The outcome of the simulations as one networkx graph. docs/graph.md lists its attributes.

A file may be loaded by many processes. It is drawn as the first of them saw it, and each finding
adds what happened in the process that went wrong.
"""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from symgraph.analysis.blame import breaches, faults_by_finding, files_of
from symgraph.analysis.evidence import Evidence
from symgraph.analysis.world import Run
from symgraph.environment.files import NativeFile
from symgraph.loader.failures import FileRefused
from symgraph.loader.image import ALREADY_LOADED, ASSUMED, Image, Link
from symgraph.model.finding import Finding
from symgraph.model.package import Package

if TYPE_CHECKING:
    from networkx import MultiDiGraph

Graph: TypeAlias = "MultiDiGraph[str]"
_Links = Mapping[Image, tuple[Link, ...]]


def build_graph(evidence: Evidence, findings: Sequence[Finding]) -> Graph:
    """`findings` come worst first."""
    import networkx as nx  # slow, and most reports are never asked for their graph

    builder = _Builder(evidence, nx.MultiDiGraph(entries={}))
    builder.add_files()
    builder.add_findings(findings)
    return builder.graph


class _Builder:
    def __init__(self, evidence: Evidence, graph: Graph) -> None:
        self._evidence = evidence
        self._environment = evidence.environment
        self.graph = graph
        self._refusals: dict[NativeFile, list[FileRefused]] = defaultdict(list)
        for failure in (fault.failure for fault in evidence.faults):
            if isinstance(failure, FileRefused) and failure.requester:
                self._refusals[failure.requester.file].append(failure)

    def add_files(self) -> None:
        for file in self._evidence.files:
            if file.path:
                self._file(file)
        for file, (image, links, run) in self._evidence.first_loads().items():
            if not file.path:
                continue
            self.graph.nodes[self._file(file)]["process"] = self._action(run)
            for link in links:
                self._dependency(image, link, run.process.links)
            if image in run.process.links:
                self._bindings(image, run)

    def add_findings(self, findings: Sequence[Finding]) -> None:
        faults = faults_by_finding(self._evidence, findings)
        for finding in findings:
            own, culprits = faults.get(finding.id, []), set()
            for fault, requester, breach in breaches(finding, own):
                culprit = breach.culprit
                target = self._absent(culprit) if isinstance(culprit, str) else self._file(culprit)
                culprits.add(target)
                for link in fault.links.get(requester, ()):
                    if culprit == (link.image.file if link.image else link.dependency.name):
                        self._dependency(requester, link, fault.links)
                details = {"problem": breach.problem, "symbols": tuple(breach.symbols)}
                _mark(self._edge(self._file(requester.file), target, "fault", **details), finding)
                _mark(self.graph.nodes[target], finding)
            if own:
                self._trace(finding, own[0].run, set(files_of(finding)) - culprits)
            for path, package in (
                (finding.path, finding.package),
                *((related.path, related.package) for related in finding.related),
            ):
                if path:
                    _mark(self.graph.nodes[self._path(path, package)], finding)
        self._add_interpositions([f for f in findings if f.rule == "duplicate-provider"])

    def _add_interpositions(self, findings: Sequence[Finding]) -> None:
        for found in self._evidence.interpositions:
            ends = self._file(found.loser), self._file(found.winner)
            edge = self._edge(*ends, "interposition", count=found.bindings, symbols=found.names)
            for finding in findings:
                if set(ends) <= set(files_of(finding)):
                    _mark(edge, finding)
                    if finding.id not in self.graph.graph["entries"]:
                        self._trace(finding, found.run, set(files_of(finding)))

    def _trace(self, finding: Finding, run: Run, concerned: set[str]) -> None:
        """Record by which steps and dependencies `run` came to load some files of `finding`."""
        entries: dict[str, str] = self.graph.graph["entries"].setdefault(finding.id, {})
        for stage in run.history():
            for links in (load.outcome.links for load in stage.result.loads):
                for image in [image for image in links if image.file.path in concerned]:
                    while (parent := image.parent) and parent in links and parent.file.path:
                        link = next((link for link in links[parent] if link.image is image), None)
                        if link is None:
                            break
                        _mention(self._dependency(parent, link, links), finding)
                        image = parent
                    entries.setdefault(self._file(image.file), self._action(stage))

    def _dependency(self, image: Image, link: Link, links: _Links) -> dict[str, Any]:
        name, via = link.dependency.name, _via(image, link)
        if link.image and link.via == ALREADY_LOADED and link.image.parent:
            earlier = (
                each for each in links.get(link.image.parent, ()) if each.image is link.image
            )
            if (first := next(earlier, link)).via != ALREADY_LOADED:
                via += f", by {_via(image, first)}"
        if link.image:
            target = self._file(link.image.file)
        elif link.via != ASSUMED and (refused := self._refused(image, name)):
            target, via = self._file(refused), "found, but refused"
        else:
            target = self._absent(name, "assumed" if link.via == ASSUMED else "missing")
        details = {"name": name, "via": via, "resolved": link.image is not None}
        return self._edge(self._file(image.file), target, "dependency", **details)

    def _refused(self, image: Image, name: str) -> NativeFile | None:
        """The file at which the search for `name` ended, if it is one that cannot be loaded."""
        leaf = os.path.basename(name)
        for refusal in self._refusals.get(image.file, ()):
            # If the name is that of a link, only the loader's message has it.
            is_namesake = os.path.basename(refusal.file.path).lower() == leaf.lower()
            if is_namesake or leaf in re.split(r"[\s/:]", refusal.message):
                return refusal.file
        return None

    def _bindings(self, image: Image, run: Run) -> None:
        taken: dict[NativeFile, set[str]] = defaultdict(set)
        for binding in run.process.bindings(image):
            provider = binding.provider.file
            if provider is not image.file and provider.path and len(binding.imports):
                taken[provider].update(image.binary.imports.names(binding.imports))
        for provider, names in taken.items():
            details = {"count": len(names), "symbols": tuple(sorted(names))}
            self._edge(image.file.path, self._file(provider), "binding", **details)

    def _edge(self, source: str, target: str, kind: str, **details: Any) -> dict[str, Any]:
        if not self.graph.has_edge(source, target, kind):
            self.graph.add_edge(source, target, kind, kind=kind, findings=(), **details)
        edge: dict[str, Any] = self.graph.get_edge_data(source, target, kind)
        return edge

    def _file(self, file: NativeFile) -> str:
        if file.path not in self.graph:
            node = self.graph.nodes[self._path(file.path, self._environment.owner(file))]
            node["kind"] = str(file.binary.kind) if file.binary else "unreadable"
            node["host"] = self._environment.is_host_file(file)
            if file.binary and file.binary.soname:
                node["soname"] = file.binary.soname
        return file.path

    def _path(self, path: str, package: Package | None) -> str:
        if path not in self.graph:
            names = {"name": os.path.basename(path), "location": self._environment.short(path)}
            self.graph.add_node(path, kind="file", path=path, findings=(), **names)
            if package:
                owner = {"version": package.version, "manager": package.manager}
                self.graph.add_node(path, package=package.name, **owner)
        return path

    def _absent(self, name: str, kind: str = "missing") -> str:
        if (node := f"{kind}:{name}") not in self.graph:
            self.graph.add_node(node, kind=kind, name=name, findings=())
        return node

    @staticmethod
    def _action(run: Run) -> str:
        return run.action.replace("`", "")


def _via(image: Image, link: Link) -> str:
    if link.owner and link.owner is not image:
        return f"{link.via} of {os.path.basename(link.owner.path)}"
    return link.via


def _mention(attributes: dict[str, Any], finding: Finding) -> None:
    if finding.id not in attributes["findings"]:
        attributes["findings"] += (finding.id,)


def _mark(attributes: dict[str, Any], finding: Finding) -> None:
    _mention(attributes, finding)
    attributes.setdefault("severity", str(finding.severity))
