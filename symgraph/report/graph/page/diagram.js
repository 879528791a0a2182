// Draws a few cards and the arrows between them.
//
// A scene is {cards, arrows}. A card is {title, caption, role, tone, href, hint}, and an arrow is
// {from, to, label, tone, dashed}. Cards go into columns by the longest chain of arrows that leads
// to them. An arrow that skips a column gets an empty slot there, so it never runs behind a card.
// If the columns do not fit, the cards are stacked and the arrows run down a gutter.

const LETTER = { title: 7.9, small: 6.3 }; // widths, in pixels, on the generous side
const PADDING = 12;
const SPACING = 14;
const SMALLEST_SCALE = 0.72;

function diagram(scene, width) {
  const columns = intoColumns(scene);
  const wide = layOutAcross(scene, columns);
  const layout = wide.width * SMALLEST_SCALE <= width ? wide : layOutDown(scene, columns, width);
  const scale = Math.min(width / layout.width, 1);
  const size = { width: layout.width * scale, height: layout.height * scale };
  const faultsLast = [...layout.arrows].sort((one, other) => !!one.tone - !!other.tone);
  return svg(
    "svg",
    { ...size, viewBox: `0 0 ${layout.width} ${layout.height}`, role: "group" },
    faultsLast.map(drawArrow),
    faultsLast.filter((arrow) => arrow.label).map(drawLabel),
    columns.flat().map(drawCard),
  );
}

function intoColumns({ cards, arrows }) {
  const open = new Set();
  const place = (card) => {
    if (card.column !== undefined) return;
    open.add(card);
    const before = arrows.filter(({ from, to }) => to === card && !open.has(from));
    before.forEach(({ from }) => place(from));
    card.column = Math.max(-1, ...before.map(({ from }) => from.column)) + 1;
    open.delete(card);
  };
  cards.forEach(place);
  // A card that nothing leads to moves up to those that it leads to.
  for (const card of cards.filter((card) => !arrows.some(({ to }) => to === card))) {
    const next = arrows.filter(({ from }) => from === card).map(({ to }) => to.column);
    if (next.length) card.column = Math.min(...next) - 1;
  }
  const columns = [];
  for (const card of cards) (columns[card.column] ??= []).push(card);
  return Array.from(columns, (column) => column ?? []);
}

function measure(card, most) {
  const needed = Math.max(
    card.title.length * LETTER.title,
    Math.max(card.caption?.length ?? 0, card.role?.length ?? 0) * LETTER.small,
  );
  card.width = Math.min(needed + 2 * PADDING, most);
  card.height = 32 + 16 * [card.caption, card.role].filter(Boolean).length;
}

function layOutAcross({ cards, arrows }, cardColumns) {
  cards.forEach((card) => measure(card, card.title.length > 60 ? 380 : 250));
  const columns = cardColumns.map((column) => [...column]);
  const routes = arrows.map((arrow) => {
    const isBackward = arrow.from.column > arrow.to.column;
    const [left, right] = isBackward ? [arrow.to, arrow.from] : [arrow.from, arrow.to];
    const stops = [left];
    for (let column = left.column + 1; column < right.column; column++) {
      stops.push({ column, width: 0, height: 6 });
      columns[column].push(stops.at(-1));
    }
    return { arrow, isBackward, stops: [...stops, right] };
  });
  const hops = routes.flatMap(({ stops }) => stops.slice(1).map((to, at) => [stops[at], to]));
  const height = placeRows(columns, hops);

  // A label goes at the end of its arrow where fewer arrows meet.
  const fan = (card, side) => hops.filter((hop) => hop[side] === card).length;
  for (const route of routes) {
    route.isLabelFirst = fan(route.stops[0], 0) < fan(route.stops.at(-1), 1);
    route.gap = route.isLabelFirst ? route.stops[0].column : route.stops.at(-1).column - 1;
  }
  let x = 2;
  columns.forEach((column, index) => {
    const width = Math.max(0, ...column.map((card) => card.width));
    for (const card of column) Object.assign(card, { x, width });
    const labels = routes.filter(({ gap }) => gap === index).map(({ arrow }) => labelWidth(arrow));
    const bend = Math.max(column.length, columns[index + 1]?.length ?? 0) > 1 ? 64 : 44;
    x += width + (index + 1 < columns.length ? Math.max(0, ...labels) + bend : 2);
  });
  return { width: x, height, arrows: routes.map((route) => routeAcross(route, hops)) };
}

/** Orders each column by where its neighbours lie, and centres it. Returns the height. */
function placeRows(columns, hops) {
  const heightOf = (column) => column.reduce((sum, card) => sum + card.height + SPACING, -SPACING);
  const height = Math.max(...columns.map(heightOf)) + 4;
  const stack = (column) => {
    let y = (height - heightOf(column)) / 2;
    for (const card of column) {
      card.y = y;
      y += card.height + SPACING;
    }
  };
  const sweep = (order, own) => {
    for (const column of order) {
      for (const card of column) {
        const others = hops.filter((hop) => hop[own] === card).map((hop) => middle(hop[1 - own]));
        card.pull = others.length ? others.reduce((a, b) => a + b) / others.length : middle(card);
      }
      stack(column.sort((one, other) => one.pull - other.pull));
    }
  };
  columns.forEach(stack);
  sweep(columns, 1);
  sweep([...columns].reverse(), 0);
  sweep(columns, 1);
  return height;
}

function routeAcross({ arrow, stops, isBackward, isLabelFirst }, hops) {
  // Arrowheads that meet at one card are spread along its side.
  const landing = (from, to) => {
    const sources = hops.filter((hop) => hop[1] === to).map((hop) => hop[0]);
    sources.sort((one, other) => one.y - other.y);
    const step = Math.min(12, (to.height - 14) / sources.length);
    return middle(to) + (sources.indexOf(from) - (sources.length - 1) / 2) * step;
  };
  const room = labelWidth(arrow);
  let path = `M${stops[0].x + stops[0].width} ${middle(stops[0])}`;
  let label, tip;
  stops.slice(1).forEach((to, index) => {
    const from = stops[index];
    const [y1, y2] = [middle(from), landing(from, to)];
    let [x1, x2] = [from.x + from.width, to.x - 8];
    if (isLabelFirst && index === 0) {
      label = { x: x1 + 8 + room / 2, y: y1 };
      x1 += room + 8;
    } else if (!isLabelFirst && to === stops.at(-1)) {
      label = { x: x2 - 8 - room / 2, y: y2 };
      x2 -= room + 8;
      if (Math.abs(y1 - y2) < 1) label.x = (x1 + to.x - 8) / 2;
    }
    const half = (x1 + x2) / 2;
    path += `H${x1}C${half} ${y1} ${half} ${y2} ${x2} ${y2}H${to.x - 6}`;
    tip = { x: to.x, y: y2, direction: 1 };
  });
  if (isBackward) {
    path += `h6`;
    tip = { x: stops[0].x + stops[0].width, y: middle(stops[0]), direction: -1 };
  }
  return { ...arrow, path, tip, at: label };
}

function layOutDown({ arrows }, columns, available) {
  const cards = columns.flat();
  const width = Math.min(available, 560);
  const rails = columns.filter((column) => column.some((c) => arrows.some((a) => a.from === c)));
  const sources = rails.flat().filter((card) => arrows.some(({ from }) => from === card));
  const step = Math.min(10, 60 / sources.length);
  const gutter = arrows.length ? 20 + step * sources.length : 2;
  const fan = (card, end) => arrows.filter((arrow) => arrow[end] === card).length;
  const hostOf = ({ from, to }) => (fan(from, "from") < fan(to, "to") ? from : to);
  const labels = new Map();
  let y = 2;
  for (const card of cards) {
    const own = arrows.filter((arrow) => arrow.label && hostOf(arrow) === card);
    const note = (arrow) => {
      labels.set(arrow, { x: gutter + labelWidth(arrow) / 2 + 6, y: y + 10 });
      y += 23;
    };
    own.filter(({ to }) => to === card).forEach(note);
    measure(card, width);
    Object.assign(card, { x: gutter, y, width: width - gutter - 2 });
    y += card.height + 3;
    own.filter(({ from }) => from === card).forEach(note);
    y += SPACING - 3;
  }
  const routed = arrows.map((arrow) => {
    const rail = 4 + step * sources.indexOf(arrow.from);
    const [y1, y2] = [middle(arrow.from) + 7, middle(arrow.to) - 7];
    const turn = y2 > y1 ? 6 : -6;
    const path =
      `M${gutter} ${y1}H${rail + 6}q-6 0 -6 ${turn}V${y2 - turn}` +
      `q0 ${turn} 6 ${turn}H${gutter - 6}`;
    return { ...arrow, path, tip: { x: gutter, y: y2, direction: 1 }, at: labels.get(arrow) };
  });
  return { width, height: y - SPACING + 4, arrows: routed };
}

function middle(card) {
  return card.y + card.height / 2;
}

function labelText({ label }) {
  return shortened(label, 30);
}

function labelWidth(arrow) {
  return arrow.label ? labelText(arrow).length * (LETTER.small + (arrow.tone ? 0.5 : 0)) + 16 : 0;
}

function shortened(text, most) {
  const tail = Math.floor(most / 3);
  return text.length > most ? `${text.slice(0, most - tail - 1)}…${text.slice(-tail)}` : text;
}

function drawArrow({ path, tip, tone = "", dashed }) {
  const back = -8 * tip.direction;
  return svg(
    "g",
    { class: `arrow ${tone && `faulty ${tone}`} ${dashed ? "dashed" : ""}` },
    svg("path", { class: "line", d: path }),
    svg("path", { class: "head", d: `M${tip.x} ${tip.y}l${back} -4.5v9z` }),
  );
}

function drawLabel(arrow) {
  const { at, tone = "" } = arrow;
  const width = labelWidth(arrow);
  return svg(
    "g",
    { class: `label ${tone && `faulty ${tone}`}` },
    svg("title", {}, `${arrow.from.title} to ${arrow.to.title}: ${arrow.label}`),
    svg("rect", { x: at.x - width / 2, y: at.y - 10, width, height: 20, rx: 10 }),
    svg("text", { x: at.x, y: at.y + 4 }, labelText(arrow)),
  );
}

function drawCard(card) {
  const { x, y, width, height } = card;
  const lines = ["title", "caption", "role"].filter((part) => card[part]);
  const line = (part, index) => {
    const most = Math.round((width - 2 * PADDING) / (LETTER[part] ?? LETTER.small));
    const place = { class: part, x: x + PADDING, y: y + 20.5 + 16 * index };
    return svg("text", place, shortened(card[part], most));
  };
  return svg(
    card.href ? "a" : "g",
    { class: `card ${card.tone ?? ""}`, href: card.href },
    svg("title", {}, card.hint ?? card.title),
    svg("rect", { x, y, width, height, rx: card.tone === "step" ? 16 : 8 }),
    lines.map(line),
  );
}
