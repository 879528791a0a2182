// The keys that move between the search box, the list and the view. docs/graph.md lists them.

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const here = document.activeElement;
  const keys = here === searchBox ? SEARCH_KEYS : list.contains(here) ? LIST_KEYS : VIEW_KEYS;
  if (!keys[event.key] || (event.shiftKey && event.key !== "/")) return;
  event.preventDefault();
  keys[event.key]();
}

const COMMON_KEYS = {
  Escape() {
    clearSearch();
    searchBox.focus();
  },
  PageDown: () => turnPage(1),
  PageUp: () => turnPage(-1),
};

const SEARCH_KEYS = {
  ...COMMON_KEYS,
  ArrowDown: async () => (await firstMatch())?.focus(),
  async Enter() {
    const first = await firstMatch();
    first?.click();
    if (first) view.focus({ preventScroll: true });
  },
};

const LIST_KEYS = {
  ...COMMON_KEYS,
  "/": startSearch,
  ArrowDown: () => moveInList(1),
  ArrowUp: () => moveInList(-1),
  ArrowRight: () => view.focus(),
};

const VIEW_KEYS = {
  ...COMMON_KEYS,
  "/": startSearch,
  ArrowLeft: () => (list.querySelector("[aria-current]") ?? list.querySelector("a"))?.focus(),
};

function startSearch() {
  searchBox.focus();
  searchBox.select();
}

function moveInList(step) {
  const stops = [searchBox, ...list.querySelectorAll("a, button:not([hidden])")];
  stops[stops.indexOf(document.activeElement) + step]?.focus();
}

/** It is the view that one reads, wherever the focus is. */
function turnPage(direction) {
  scroller().scrollBy(0, direction * 0.875 * scroller().clientHeight);
}
