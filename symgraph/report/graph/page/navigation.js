// The address chooses the view. Back and Forward return to a view just as it was left.

const view = document.getElementById("view");
const hasProblems = findings.some((finding) => finding.severity !== "note");
const START = hasProblems ? findings[0].href : "#overview";
const MOST_VISITS = 100;

/** By a number that the browser keeps in its history: {address, article, top, focus}. */
const visits = new Map();
let visit;

function currentAddress() {
  return location.hash || START;
}

function scroller() {
  return isNarrow.matches ? document.scrollingElement : view;
}

/** A mail program or a chat may have changed which characters are escaped. */
function parseAddress(address) {
  const [, kind, escaped] = address.match(/^#([^/]*)\/?(.*)/s);
  try {
    return { kind, name: decodeURIComponent(escaped) };
  } catch {
    return { kind, name: escaped };
  }
}

async function viewAt(address) {
  const { kind, name } = parseAddress(address);
  if (kind === "overview") return overview();
  if (kind === "symbol" || kind === "version") {
    const data = await symbols();
    const [items, render] =
      kind === "symbol" ? [data.all, symbolView] : [data.versions, versionView];
    const item = items.find((each) => each.name === name);
    if (item) return render(item, data);
  }
  const item = byAddress.get(addressOf(kind, name));
  if (!item) return notFoundView(name ? `${kind}/${name}` : kind);
  if (kind === "finding") return findingView(item);
  return item.members ? packageView(item) : nodeView(item);
}

async function newVisit(address) {
  const article = html("article", await viewAt(address));
  const fresh = { address, article };
  article.addEventListener("focusin", ({ target }) => (fresh.focus = target));
  return fresh;
}

function remember(next) {
  const number = Math.random();
  history.replaceState(number, "");
  visits.set(number, next);
  if (visits.size > MOST_VISITS) visits.delete(visits.keys().next().value);
}

async function showView() {
  const address = currentAddress();
  const known = visits.get(history.state);
  const next = known?.address === address ? known : await newVisit(address);
  if (address !== currentAddress()) return;
  if (next !== known) remember(next);

  const isFirst = !visit;
  const staysInList = list.contains(document.activeElement) && !isNarrow.matches;
  if (visit) visit.top = scroller().scrollTop;
  visit = next;
  view.replaceChildren(visit.article);
  document.title = `${view.querySelector("h1").textContent} · symgraph`;
  markCurrent();
  if (!staysInList) (visit.focus ?? view).focus({ preventScroll: true });
  // On a narrow screen the view lies below the list.
  scroller().scrollTop = visit.top ?? (isNarrow.matches && !isFirst ? view.offsetTop : 0);
}
