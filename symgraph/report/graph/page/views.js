// What the main pane shows for a finding, a library, a package, a symbol, and the whole.

function link(item) {
  return html(`a.name.${item.severity ?? ""}`, { href: item.href, title: item.path }, item.name);
}

function ownerLink(node) {
  if (node.home) return html("a", { href: node.home.href }, node.owner);
  return html("span.quiet", caption(node));
}

function heading(kind, title, isCode = true) {
  return [html("p.kind", kind), html(isCode ? "h1.code" : "h1", title)];
}

function badge({ severity, rule }) {
  return [html(`span.badge.${severity}`, severity), html("span.rule", rule)];
}

function findingLink(finding) {
  const { href, lines, severity } = finding;
  return html(`a.item.${severity}`, { href }, html("small", badge(finding)), prose(lines[0]));
}

function findingLinks(ids) {
  const own = ids.map((id) => findingById.get(id)).sort((one, other) => one.index - other.index);
  return own.length > 0 && html("div.mentions", own.map(findingLink));
}

/** A list of symbols that is unpacked when it is opened. */
function symbolList(summary, numbersIn) {
  const details = html("details", html("summary", summary));
  const open = async () => {
    const data = await symbols();
    const item = (number) =>
      html("li", html("a", { href: `#symbol/${number}` }, data.plain[number]));
    details.append(...paged(html("ul.symbols"), numbersIn(data), item, 20));
  };
  details.addEventListener("toggle", open, { once: true });
  return details;
}

function edgeSymbols(edge, summary = count(edge.symbols, "symbol")) {
  return edge.symbols > 0 ? symbolList(summary, (data) => data.edges[edge.index]) : summary;
}

function findingView(finding) {
  const [headline, ...details] = finding.lines;
  const message = [];
  for (const line of details) {
    if (!line.startsWith("  ")) message.push(html("p", prose(line)));
    else {
      if (message.at(-1)?.tagName !== "UL") message.push(html("ul.listing"));
      message.at(-1).append(html("li", line.trim()));
    }
  }
  const fileCells = ({ path, role, node }) => [
    node === null ? html("span.name", path) : [link(nodes[node]), folderOf(nodes[node])],
    node !== null && ownerLink(nodes[node]),
    role || html("span.quiet", "is the subject"),
  ];
  return [
    heading(badge(finding), prose(headline), false),
    figure(() => findingScene(finding)),
    html("div.message", message),
    finding.fix && html("p.fix", html("strong", "Fix"), html("span", prose(finding.fix))),
    facts([
      ["Loader says", finding.loader && html("samp", finding.loader)],
      ["Steps", finding.steps.length > 0 && html("samp", finding.steps.join(", then "))],
      ["Loaded at", finding.source && html("samp", finding.source)],
      [
        "Symbols",
        finding.symbols > 0 &&
          symbolList(count(finding.symbols, "symbol"), (data) => data.findings[finding.index]),
      ],
    ]),
    table("Files", ["File", "Package", "Part"], finding.files, fileCells),
  ];
}

function folderOf({ location = "", name }) {
  const folder = location.slice(0, -name.length - 1);
  return folder && html("small.folder", folder);
}

function tieCells(tie) {
  const { node, dependency, binding, fault, interposition } = tie;
  const alias = dependency?.name && ![node.name, dependency.target.name].includes(dependency.name);
  const how =
    dependency?.via ?? (dependency && count(dependency.count, "dependency", "dependencies"));
  return [
    [link(node), folderOf(node)],
    ownerLink(node),
    [how, alias && html("small.folder", `as ${dependency.name}`)],
    [
      [fault, interposition]
        .filter(Boolean)
        .map((edge) =>
          html(`div.problem.${edge.severity ?? ""}`, edgeSymbols(edge, edgeLabel(edge))),
        ),
      binding && edgeSymbols(binding),
    ],
  ];
}

function nodeView(node) {
  const isDirect = (tie) => !tie.binding || tie.dependency || tie.severity;
  const [needs, users] = [neighbours(node.out, "target"), neighbours(node.in, "source")];
  const columns = ["Name", "Package", "Resolved by", "Symbols"];
  const kinds = { unreadable: "file that cannot be loaded", missing: "not there" };
  const spokes = (ties) => ties.filter(isDirect).map(spokeOf);
  const scene = () => starScene(cardOf(node, { tone: "centre" }), spokes(users), spokes(needs));
  return [
    heading(kinds[node.kind] ?? node.kind, node.name),
    facts([
      [
        "Package",
        node.owner && [
          node.home ? ownerLink(node) : node.owner,
          node.manager && ` (${node.manager})`,
        ],
      ],
      ["Path", node.path && html("samp", node.path)],
      ["SONAME", node.soname && html("samp", node.soname)],
      ["Mangled", node.mangled && html("samp", node.mangled)],
      ["As loaded by", node.process && html("samp", node.process)],
    ]),
    findingLinks(node.findings),
    figure(scene),
    table("Needs", columns, needs.filter(isDirect), tieCells),
    table("Needed by", columns, users.filter(isDirect), tieCells),
    ...[
      ["Also takes symbols from", needs],
      ["Also gives symbols to", users],
    ].map(([title, ties]) =>
      table(
        title,
        ["Name", "Package", "Symbols"],
        ties.filter((tie) => !isDirect(tie)),
        (tie) => tieCells(tie).filter((_, column) => column !== 2),
      ),
    ),
  ];
}

function packageView(home) {
  const side = (direction, end) => {
    const crossing = home.files
      .flatMap((file) => file[direction])
      .filter((edge) => edge.kind !== "binding" && edge[end].home !== home);
    const spokes = [...groupBy(crossing, (edge) => edge[end].home ?? edge[end])].map(
      ([node, own]) => {
        const severity = SEVERITIES.find((worst) => own.some((edge) => edge.severity === worst));
        const files = new Set(own.map((edge) => edge.source)).size;
        return { node, severity, tone: severity, files };
      },
    );
    return spokes.sort((one, other) => rank(one) - rank(other) || other.files - one.files);
  };
  const [users, needs] = [side("in", "source"), side("out", "target")];
  const cells = ({ node, files }) => [link(node), node.version, count(files, "file")];
  const files = [...home.files].sort((one, other) => rank(one) - rank(other));
  return [
    heading([home.manager, "package"].filter(Boolean).join(" "), home.files[0].owner, false),
    findingLinks(home.findings),
    figure(() => starScene(cardOf(home, { tone: "centre" }), users, needs)),
    table("Files", ["Name", "Kind"], files, (file) => [[link(file), folderOf(file)], file.kind]),
    table("Needs", ["Name", "Version", "For"], needs, cells),
    table("Needed by", ["Name", "Version", "For"], users, cells),
  ];
}

async function symbolView(number) {
  const data = await symbols();
  if (!(number in data.names)) return overview();
  const uses = edges.filter((edge) => data.edges[edge.index].includes(number));
  uses.sort((one, other) => rank(one) - rank(other));
  const bound = uses.filter((edge) => edge.kind !== "interposition");
  const outcomes = { binding: "binds", fault: "fails", interposition: "is interposed" };
  const spokes = (end) =>
    neighbours(bound, end).map(({ node, severity }) => {
      const label = end === "target" ? (severity ? "not here" : "defined in") : undefined;
      return { node, label, tone: severity, dashed: !!severity };
    });
  const centre = () => ({ title: data.plain[number], caption: "symbol", tone: "centre" });
  const cells = ({ source, target, kind, severity = "" }) => [
    [link(source), html("small.folder", caption(source))],
    [link(target), html("small.folder", caption(target))],
    html(`span.problem.${severity}`, outcomes[kind]),
  ];
  const own = findings.filter((finding) => data.findings[finding.index].includes(number));
  return [
    heading("symbol", data.plain[number]),
    facts([["Mangled", data.demangled[number] && html("samp", data.names[number])]]),
    findingLinks(own.map((finding) => finding.id)),
    figure(() => starScene(centre(), spokes("source"), spokes("target"))),
    table("Uses", ["From", "To", "Outcome"], uses, cells),
  ];
}

function tally() {
  const totals = SEVERITIES.map((severity) => [
    severity,
    findings.filter((f) => f.severity === severity),
  ]);
  return totals
    .filter(([, own]) => own.length)
    .map(([severity, own]) => [severity, count(own.length, severity)]);
}

function overview() {
  const problems = tally().filter(([severity]) => severity !== "note");
  const { loader, version, machine } = graph.host;
  const homes = [...packages, ...nodes.filter((node) => node.kind === "package")];
  const loose = nodes.filter((node) => node.path && !node.home);
  const byRank = (one, other) => rank(one) - rank(other);
  return [
    heading("overview", problems.map(([, text]) => text).join(", ") || "No problems", false),
    facts([
      ["Environment", graph.prefix && html("samp", graph.prefix)],
      ["Host", [[loader, version].filter(Boolean).join(" "), machine && ` on ${machine}`]],
      ["Checked", count(graph.binaries, "binary", "binaries")],
      ...graph.variables.map(([name, value]) => ["With", html("samp", `${name}=${value}`)]),
    ]),
    homes.length > 0 &&
      section("Packages", homes.length, paged(html("div.tiles"), homes.sort(byRank), itemLink, 60)),
    loose.length > 0 &&
      section(
        "Files of no package",
        loose.length,
        paged(html("div.tiles"), loose.sort(byRank), itemLink, 30),
      ),
    table("Not checked", ["File", "Reason"], graph.unchecked, ([path, reason]) => [
      html("samp", path),
      prose(reason),
    ]),
  ];
}

function itemLink(item) {
  const where = item.location?.slice(0, -item.name.length - 1);
  const small = html("small", [caption(item), where].filter(Boolean).join(" · "));
  return html(
    `a.item.${item.severity ?? ""}`,
    { href: item.href },
    html("span.name", item.name),
    small,
  );
}
