// The graph, unpacked and cross-linked, and the search through it.

const SEVERITIES = ["error", "warning", "note"];

async function unpack(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const graph = await unpack("graph-data");
const { nodes, edges, findings } = graph;
const findingById = new Map(findings.map((finding) => [finding.id, finding]));

findings.forEach((finding, index) => Object.assign(finding, { index, href: `#finding/${index}` }));
nodes.forEach((node, index) => {
  Object.assign(node, { index, href: `#node/${index}`, out: [], in: [], owner: ownerOf(node) });
});
edges.forEach((edge, index) => {
  Object.assign(edge, { index, source: nodes[edge.source], target: nodes[edge.target] });
  edge.source.out.push(edge);
  edge.target.in.push(edge);
});

const ownedFiles = nodes.filter((node) => node.path && node.owner);
const packages = [...groupBy(ownedFiles, (node) => `${node.owner} ${node.manager}`).values()]
  .sort((one, other) => one[0].owner.localeCompare(other[0].owner))
  .map((files, index) => {
    const { package: name = "the host", version, manager } = files[0];
    const home = { kind: "package", name, version, manager, files, href: `#package/${index}` };
    for (const file of files) file.home = home;
    home.findings = [...new Set(files.flatMap((file) => file.findings))];
    home.severity = SEVERITIES.find((worst) => files.some((file) => file.severity === worst));
    return home;
  });

function ownerOf(node) {
  if (node.package) return `${node.package} ${node.version}`;
  return node.host ? "the host" : "";
}

/** What is said under a node's name. */
function caption(node) {
  if (node.kind === "package") {
    return [node.version, count(node.files.length ?? node.files, "file")]
      .filter(Boolean)
      .join(" · ");
  }
  const words = { missing: "not there", assumed: "assumed to be there", symbol: "symbol" };
  return node.owner || words[node.kind] || "no package";
}

function rank(item) {
  return item.severity ? SEVERITIES.indexOf(item.severity) : SEVERITIES.length;
}

/** For each node at the far end of `some` edges, those edges by kind. Faults and heavy use first. */
function neighbours(some, end) {
  const ties = [...groupBy(some, (edge) => edge[end])].map(([node, own]) => {
    const tie = { node, ...Object.fromEntries(own.map((edge) => [edge.kind, edge])) };
    tie.severity = SEVERITIES.find((worst) => own.some((edge) => edge.severity === worst));
    return tie;
  });
  const weight = (tie) => tie.binding?.count ?? 0;
  return ties.sort((one, other) => rank(one) - rank(other) || weight(other) - weight(one));
}

let unpackedSymbols;

/** Unpacked when first asked for. Edges and findings refer to a symbol by its number. */
function symbols() {
  return (unpackedSymbols ??= unpack("symbol-data").then((data) => {
    for (const gaps of [...data.edges, ...data.findings]) {
      for (let index = 1; index < gaps.length; index++) gaps[index] += gaps[index - 1];
    }
    data.plain = data.names.map((name, number) => data.demangled[number] || name);
    return data;
  }));
}

/** The items whose texts hold the query: exact matches, then prefixes, then the rest. */
function matching(items, query, textsOf) {
  const escaped = query.replace(/[.+?^${}()|[\]\\*]/g, "\\$&");
  const whole = new RegExp(`^${escaped}($|\\()`, "i");
  const start = new RegExp(`^(lib)?${escaped}`, "i");
  const parts = query.toLowerCase().split("*");
  const holds = (text) => {
    const lower = text.toLowerCase();
    let from = 0;
    return parts.every((part) => {
      const at = lower.indexOf(part, from);
      from = at + part.length;
      return at >= 0;
    });
  };
  const tiers = [[], [], [], []];
  for (const item of items) {
    const texts = textsOf(item).filter(Boolean);
    if (!texts.some(holds)) continue;
    const fits = [texts.some((text) => whole.test(text)), start.test(texts[0]), holds(texts[0])];
    tiers[[...fits, true].indexOf(true)].push(item);
  }
  return tiers.flat();
}
