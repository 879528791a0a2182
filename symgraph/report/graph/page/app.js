// Fills the bar at the top, connects the events, and shows the first view.

function fillHeader() {
  const badges = graph.verdict.map(([tone, words]) => html(`span.badge.${tone}`, words));
  const unchecked = graph.unchecked.length;
  if (unchecked) badges.push(html("span.badge", `${unchecked} unchecked`));
  document.getElementById("summary").replaceChildren(...badges, html("samp", graph.prefix));

  const made = document.getElementById("made");
  made.replaceChildren("Made with ", ...graph.made.map(([option]) => html("code", option)));
  made.hidden = !graph.made.length;
}

function switchTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
}

fill(searchBox, { input: onTyping, focus: symbols }, []);
fill(document.getElementById("home"), { href: START, click: clearSearch }, []);
document.getElementById("theme").addEventListener("click", switchTheme);
document.addEventListener("keydown", onKey);
addEventListener("hashchange", showView);
history.scrollRestoration = "manual";

fillHeader();
listFindings();
await showView();
