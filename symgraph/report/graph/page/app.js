// The list on the left, the address that chooses the view, and the keyboard.

const [list, view, search] = ["list", "view", "search"].map((id) => document.getElementById(id));
const isNarrow = matchMedia("(max-width: 820px)");
const hasProblems = findings.some((finding) => finding.severity !== "note");
const START = hasProblems ? findings[0].href : "#overview";

function group(title, items, render, first) {
  return items.length > 0 && section(title, items.length, paged(html("div"), items, render, first));
}

function setList(...content) {
  list.replaceChildren(...content.flat().filter(Boolean));
  markCurrent();
}

function markCurrent() {
  for (const item of list.querySelectorAll("a")) {
    item.ariaCurrent = item.hash === (location.hash || START) ? "page" : null;
  }
}

function listFindings() {
  list.ariaBusy = null;
  const titles = { error: "Errors", warning: "Warnings", note: "Notes" };
  const of = (severity) => findings.filter((finding) => finding.severity === severity);
  const item = ({ href, severity, rule, lines }) =>
    html(`a.item.${severity}`, { href }, html("span", prose(lines[0])), html("small.rule", rule));
  const checked = html("small", count(graph.binaries, "binary", "binaries"));
  setList(
    SEVERITIES.map((severity) =>
      group(titles[severity], of(severity), item, severity === "note" && isNarrow.matches ? 1 : 30),
    ),
    section("Environment", 0, html("a.item", { href: "#overview" }, "Packages and host", checked)),
  );
}

async function listMatches() {
  const query = search.value.trim();
  if (!query) return listFindings();
  const files = matching(nodes, query, (n) => [
    n.name,
    n.soname,
    n.location,
    query.includes("/") && n.path,
  ]);
  const found = [
    group(
      "Packages",
      matching(packages, query, ({ name }) => [name]),
      itemLink,
      4,
    ),
    group("Libraries", files, itemLink, 8),
  ];
  setList(found);
  list.ariaBusy = "true";
  const data = await symbols();
  if (query !== search.value.trim()) return;
  // Error messages add the symbol's version, and the loader's tables do not.
  const name = query.replace(/(?<=\w)@@?[\w.]+$/, "");
  const numbers = matching(data.names.keys(), name, (n) => [data.plain[n], data.names[n]]);
  const item = (number) =>
    html(
      "a.item",
      { href: `#symbol/${number}` },
      html("span.name", shortened(data.plain[number], 100)),
    );
  const nothing = html(
    "p.quiet",
    "Nothing matches. Of symbols, this page holds those that one file asks of another.",
  );
  setList(
    found,
    group("Symbols", numbers, item, 12),
    !numbers.length && !found.some(Boolean) && nothing,
  );
  list.ariaBusy = null;
}

async function showView() {
  const address = location.hash || START;
  const [kind, text] = address.slice(1).split("/");
  const [items, render] =
    new Map([
      ["finding", [findings, findingView]],
      ["node", [nodes, nodeView]],
      ["package", [packages, packageView]],
    ]).get(kind) ?? [];
  const item = items?.[Number(text)];
  const content =
    kind === "symbol" ? await symbolView(Number(text)) : item ? render(item) : overview();
  if (address !== (location.hash || START)) return;
  view.replaceChildren(html("article", content));
  view.scrollTop = 0;
  document.title = `${view.querySelector("h1").textContent} · symgraph`;
  markCurrent();
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const here = document.activeElement;
  const stops = [search, ...list.querySelectorAll("a, button:not([hidden])")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "/" && here !== search) {
    search.focus();
    search.select();
  } else if (event.key === "Escape") {
    clearSearch();
    search.focus();
  } else if (step && stops.includes(here)) stops[stops.indexOf(here) + step]?.focus();
  else if (step && here === document.body) stops[1]?.focus();
  else return;
  event.preventDefault();
}

function clearSearch() {
  search.value = "";
  listFindings();
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(listMatches, 80);
});
search.addEventListener("focus", symbols, { once: true });
// What was just typed counts, even if the list has not caught up.
search.addEventListener("keydown", async (event) => {
  if (event.key !== "Enter") return;
  clearTimeout(typing);
  await listMatches();
  list.querySelector("a")?.click();
});
document.addEventListener("keydown", onKey);
document.getElementById("home").addEventListener("click", clearSearch);
document.getElementById("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", async () => {
  const staysInList = list.contains(document.activeElement) && !isNarrow.matches;
  await showView();
  if (!staysInList) view.focus({ preventScroll: true });
  if (isNarrow.matches) view.scrollIntoView();
});

const badges = tally().map(([severity, text]) => html(`span.badge.${severity}`, text));
fill(document.getElementById("summary"), {}, [
  !hasProblems && html("span.badge.sound", "no problems"),
  badges,
  graph.unchecked.length > 0 && html("span.badge", `${graph.unchecked.length} unchecked`),
  graph.prefix && html("samp", graph.prefix),
]);
listFindings();
await showView();
