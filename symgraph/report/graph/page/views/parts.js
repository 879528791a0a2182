// The pieces that several views are made of.

/** A file that is not in the graph has no view, and so no link. */
function link({ href, name, path, severity = "" }) {
  return html(`${href ? "a" : "span"}.name.${severity}`, { href, title: path }, name);
}

function folderOf({ location = "", name }) {
  return location.slice(0, -name.length - 1);
}

function fileCell(file) {
  return [link(file), folderOf(file) && html("small.folder", folderOf(file))];
}

function ownerLink(node) {
  if (node.home) return html("a", { href: node.home.href }, node.owner);
  return html("span.quiet", caption(node));
}

function itemLink(item) {
  const small = html("small", [caption(item), folderOf(item)].filter(Boolean).join(" · "));
  const name = html("span.name", item.name);
  return html(`a.item.${item.severity ?? ""}`, { href: item.href }, name, small);
}

function heading(kind, title) {
  return [html("p.kind", kind), html("h1", title)];
}

function nameHeading(kind, name) {
  return [html("p.kind", kind), html("div.title-row", copyable(html("h1.code", name)))];
}

function badge({ severity, rule }) {
  return [html(`span.badge.${severity}`, severity), html("span.rule", rule)];
}

function findingLinks(ids) {
  const own = findings.filter((finding) => ids.includes(finding.id));
  const item = (finding) => {
    const { href, lines, severity } = finding;
    return html(`a.item.${severity}`, { href }, html("small", badge(finding)), prose(lines[0]));
  };
  return own.length > 0 && html("div.mentions", own.map(item));
}

function symbolLink({ name, plain }) {
  return html("a", { href: addressOf("symbol", name) }, plain);
}

/** A list of symbols that is unpacked when it is opened. */
function symbolList(summary, symbolsIn) {
  const details = html("details", html("summary", summary));
  const item = (symbol) => html("li", symbolLink(symbol));
  const open = async () =>
    details.append(...paged(html("ul.symbols"), symbolsIn(await symbols()), item, 20));
  details.addEventListener("toggle", open, { once: true });
  return details;
}
