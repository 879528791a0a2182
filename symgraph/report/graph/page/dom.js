// The scripts are joined into one module, in the order that html.py lists them.
// This one makes elements. A string child is always a text node, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** `html("p.quiet", {title: "..."}, "text")`. The attributes may be left out. */
function html(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  const className = classes.filter(Boolean).join(" ") || undefined;
  return fill(document.createElement(tag), { class: className, ...attributes }, rest);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function count(number, noun, plural = `${noun}s`) {
  return `${number.toLocaleString("en")} ${number === 1 ? noun : plural}`;
}

function sentence(text) {
  return text[0].toUpperCase() + text.slice(1);
}

// A command may hold a backtick, within quotes.
const CODE = /`((?:'[^']*'|"[^"]*"|[^`'"])*)`/;

/** Sentences in which `backticks` mark code. */
function prose(text, asCode = (code) => html("code", code)) {
  return text.split(CODE).map((part, index) => (index % 2 ? asCode(part) : part));
}

/** Fills `container` with the first few items, and returns a button that adds more. */
function paged(container, items, render, first = 12) {
  let shown = 0;
  const button = html("button.more", { type: "button", click: () => show(300, true) });
  function show(number, takesFocus) {
    const added = items.slice(shown, shown + number).map(render);
    container.append(...added);
    shown += added.length;
    button.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    button.hidden = shown === items.length;
    if (takesFocus) (added[0].querySelector("a") ?? added[0]).focus();
  }
  show(items.length <= first + 2 ? items.length : first);
  return [container, button];
}

function section(title, total, ...content) {
  const number = total > 0 && html("span.total", total.toLocaleString("en"));
  return html("section", html("h2", title, number), content);
}

/** A table that shows the `first` few items, and the rest when asked. */
function rows(headings, items, cells, first) {
  const row = (tag, contents) => html("tr", ...contents.map((content) => html(tag, content)));
  const [body, more] = paged(html("tbody"), items, (item) => row("td", cells(item)), first);
  return [html("table", html("thead", row("th", headings)), body), more];
}

function table(title, headings, items, cells, first) {
  return items.length > 0 && section(title, items.length, rows(headings, items, cells, first));
}

function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  const entry = ([name, value]) => [html("dt", name), html("dd", value)];
  return known.length > 0 && html("dl", known.map(entry));
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}
