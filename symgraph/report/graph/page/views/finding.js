// The view of a finding. The fix comes first, so that it shows without scrolling.

function findingView(finding) {
  const { loader, steps, source, symbols: total } = finding;
  return [
    heading(badge(finding), prose(finding.lines[0])),
    finding.fix && html("p.fix", html("strong", "Fix"), html("span", fixOf(finding))),
    figure(() => findingScene(finding)),
    html("div.message", detailsOf(finding)),
    facts([
      ["Loader says", loader && copyable(html("samp", loader))],
      ["Steps", steps.length > 0 && html("samp", steps.join(", then "))],
      ["Loaded at", source && html("samp", source)],
      [
        "Symbols",
        total > 0 && symbolList(count(total, "symbol"), (data) => data.inFinding(finding)),
      ],
    ]),
    table("Files", ["File", "Package", "Role"], finding.files, (file) => roleCells(file, finding)),
  ];
}

/** Each command can be copied by itself. Advice in words is copied whole. */
function fixOf({ fix, hasCommands }) {
  if (hasCommands && CODE.test(fix)) return prose(fix, (code) => copyable(html("code", code)));
  return copyable(html("span", prose(fix)), fix);
}

/** The lines after the headline. Indented ones are the items of a list. */
function detailsOf({ lines, lineSymbols }) {
  const blocks = [];
  for (const [index, line] of [...lines.entries()].slice(1)) {
    if (!line.startsWith("  ")) {
      blocks.push(html("p", prose(line)));
      continue;
    }
    if (blocks.at(-1)?.tagName !== "UL") blocks.push(html("ul.listing"));
    const [name, plain] = [lineSymbols[index], line.trim()];
    blocks.at(-1).append(html("li", name ? symbolLink({ name, plain }) : plain));
  }
  return blocks;
}

function roleCells({ path, roles, node }, { scene }) {
  const also = scene.firstOf ? "in another problem" : "also";
  const [first, ...others] = roles.map((role) => role || "is the subject");
  return [
    node === null ? html("span.name", path) : fileCell(nodes[node]),
    node !== null && ownerLink(nodes[node]),
    [first, others.length > 0 && html("small.folder", `${also}: ${others.join(", ")}`)],
  ];
}
