// Opens one trial at a time. Text from the records is only ever set as textContent.

const FIRST_ROWS = 10;
const CHART = { height: 300, top: 44, right: 6, bottom: 36, left: 44, breaksAt: 12, lostAt: 30 };
const grouped = new Intl.NumberFormat("en-US");
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumFractionDigits: 1 });

function add(parent, tag, text = "", attributes = {}) {
  const namespace = tag === "svg" ? "http://www.w3.org/2000/svg" : parent.namespaceURI;
  const element = parent.appendChild(document.createElementNS(namespace, tag));
  element.textContent = text;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

async function unpack(holder) {
  const bytes = Uint8Array.from(atob(holder.textContent), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// Returns a round step that divides the range into at most about `count` parts.
function tickStep(range, count) {
  const power = 10 ** Math.floor(Math.log10(Math.max(range / count, 1)));
  return power * [1, 2, 5, 10].find((factor) => (factor * power * count) >= range);
}

function drawChart(box, story, onPoint) {
  const { calls } = story;
  const count = calls.input.length;
  const width = Math.max(box.clientWidth, 240);
  const floor = CHART.height - CHART.bottom;
  const largest = calls.input.reduce((most, tokens) => Math.max(most, tokens), story.window);
  const step = (width - CHART.left - CHART.right) / Math.max(count, 1);
  const x = (index) => CHART.left + index * step;
  const y = (tokens) => floor - (tokens / largest) * (floor - CHART.top);
  const middle = (number) => x(number - 0.5);
  box.replaceChildren();
  const svg = add(box, "svg", "", { width, height: CHART.height, role: "img", "aria-label": story.summary });
  const path = (d, attributes) => add(svg, "path", "", { d, ...attributes });
  const label = (text, left, top, anchor) => add(svg, "text", text, { x: left, y: top, "text-anchor": anchor });
  const across = (tokens) => `M${CHART.left} ${y(tokens)}H${x(count)}`;

  const firstProbe = calls.phase.indexOf("probe");
  if (firstProbe >= 0) {
    path(`M${x(firstProbe)} 0H${x(count)}V${floor}H${x(firstProbe)}Z`, { fill: "var(--wash)" });
    if (x(count) - x(firstProbe) > 105) label("closing questions", (x(firstProbe) + x(count)) / 2, 16, "middle");
  }
  for (let tokens = 0; tokens <= largest; tokens += tickStep(largest, 5)) {
    path(across(tokens), { stroke: "var(--line)" });
    label(compact.format(tokens), CHART.left - 6, y(tokens) + 4, "end");
  }
  const every = tickStep(count, width / 70);
  for (let number = every; number <= count; number += every) label(number, middle(number), floor + 15, "middle");
  label("call", (x(0) + x(count)) / 2, floor + 31, "middle");
  label("tokens", 0, CHART.top - 14, "start");

  // One path for each colour keeps a trial of thousands of calls quick to draw.
  const bars = { blue: "", orange: "", purple: "", grey: "" };
  const gap = step > 4 ? 1 : 0;
  const bar = (index, from, to) => `M${x(index) + gap / 2} ${y(from)}h${step - gap}V${y(to)}h${gap - step}Z`;
  calls.input.forEach((tokens, index) => {
    const cached = calls.cached[index] ?? 0;
    if (calls.outcome[index] !== "ok") bars.grey += bar(index, 0, tokens);
    else if (calls.role[index] === "summarizer") bars.purple += bar(index, 0, Math.max(tokens, largest / 50));
    else {
      bars.blue += bar(index, 0, cached);
      bars.orange += bar(index, cached, tokens);
    }
  });
  for (const [colour, d] of Object.entries(bars)) path(d, { fill: `var(--${colour})` });
  path(across(story.window), { stroke: "var(--ink)", "stroke-dasharray": "6 4", "stroke-width": 1.5 });

  const size = Math.min(Math.max(step / 2, 3), 6);
  for (const number of Object.keys(story.breaks)) {
    const d = `M${middle(number) - size} ${CHART.breaksAt - size}h${2 * size}l${-size} ${2 * size}Z`;
    path(d, { fill: "var(--red)", class: "break", "data-call": number });
  }
  for (const [number, facts] of Object.entries(story.lost)) {
    const place = { cx: middle(number), cy: CHART.lostAt, r: step >= 16 ? 8 : size };
    add(svg, "circle", "", { ...place, fill: "var(--ink)", class: "lost", "data-call": number });
    if (step >= 16 && facts < 100) label(facts, place.cx, place.cy + 3.5, "middle").style.cssText = "fill:#fff;font-size:10px";
  }

  const cursor = path("", { fill: "var(--ink)", opacity: 0.15 });
  let pointed = -1;
  const point = (index) => {
    if (!count) return;
    pointed = Math.min(Math.max(index, 0), count - 1);
    cursor.setAttribute("d", `M${x(pointed)} 0h${Math.max(step, 1)}V${floor}H${x(pointed)}Z`);
    onPoint(pointed);
  };
  box.onpointermove = box.onpointerdown = (event) =>
    point(Math.floor((event.clientX - svg.getBoundingClientRect().left - CHART.left) / step));
  box.onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) point(pointed + move);
  };
}

function describeCall(story, index) {
  const { calls } = story;
  const number = index + 1;
  const tokens = calls.input[index];
  const cached = calls.cached[index];
  return [
    `Call ${number} (${calls.phase[index] === "probe" ? "a closing question" : `turn ${calls.turn[index]}`}, ${calls.role[index]}): ${grouped.format(tokens)} tokens`,
    calls.outcome[index] !== "ok" && calls.outcome[index],
    cached !== null && tokens > 0 && `${Math.round((100 * cached) / tokens)}% from cache`,
    `$${calls.usd[index].toFixed(6)}`,
    story.breaks[number] && `cache break (${story.breaks[number]})`,
    story.lost[number] && `${story.lost[number]} lost`,
  ].filter(Boolean).join(", ");
}

function drawTable(box, table, limit = FIRST_ROWS) {
  box.replaceChildren();
  add(box, "h4", table.name);
  if (!table.rows.length) {
    add(box, "p", "None were recorded.", { class: "hint" });
    return;
  }
  if (table.hint) add(box, "p", table.hint, { class: "hint" });
  const scroller = add(box, "div", "", { class: "scroll" });
  const grid = add(scroller, "table");
  const fill = (row, tag, cells) =>
    cells.forEach((cell, index) => add(row, tag, cell, table.words.includes(index) ? { class: "words" } : {}));
  fill(add(add(grid, "thead"), "tr"), "th", table.headings);
  const body = add(grid, "tbody");
  for (const cells of table.rows.slice(0, limit)) {
    const row = add(body, "tr");
    row.classList.toggle("put-in", cells[1] === "put in");
    row.classList.toggle("total", cells[0].startsWith("total:"));
    fill(row, "td", cells);
  }
  overflowWatcher.observe(scroller);
  if (table.rows.length > limit) {
    add(box, "button", `Show all ${table.rows.length}`, { class: "more" }).onclick = () => drawTable(box, table, Infinity);
  }
}

// `named` pairs a strategy with its story: the chosen one, then the control if that is another.
function partsTable(named) {
  const stories = named.map(([, story]) => story);
  const rows = stories[0].parts
    .map(([name], index) => [name, stories.map((story) => story.parts[index][1])])
    .filter(([, amounts]) => amounts.some((usd) => usd > 0))
    .map(([name, amounts]) => [name, ...amounts.map((usd) => `$${usd.toFixed(4)}`)]);
  return { name: "Where the money went", headings: ["part", ...named.map(([name]) => name)], words: [0], rows };
}

function setUpStory(panel) {
  const section = panel.closest("section");
  const find = (selector) => panel.querySelector(selector);
  const [rows, seeds, chart] = [find("[name=row]"), find("[name=seed]"), find(".chart")];
  const holder = (row) => find(`script[data-of="${row}"][data-seed="${seeds.value}"]`);
  let story = null;
  let latest = 0;
  const redraw = () => drawChart(chart, story, (index) => (find(".readout").textContent = describeCall(story, index)));

  async function showTrial() {
    const request = ++latest;
    const chosen = rows.selectedOptions[0];
    const control = find("option[data-control]");
    const beside = control && control !== chosen && holder(control.value);
    const [own, controls] = await Promise.all([unpack(holder(chosen.value)), beside && unpack(beside)]);
    if (request !== latest) return;
    story = own;
    find(".told").hidden = false;
    find(".summary").textContent = story.summary;
    find(".why").textContent = chosen.dataset.status;
    find(".readout").textContent = "Point at a call, or tap it, for its figures. Grey calls were refused or failed.";
    find(".explain").textContent = `${chosen.dataset.explain} --seed ${seeds.value}`;
    find(".link").hash = `story-${panel.dataset.cell}-${chosen.value}-${seeds.value}`;
    redraw();
    const named = controls ? [["this strategy", story], ["no compaction", controls]] : [[chosen.text, story]];
    const tables = find(".tables");
    tables.replaceChildren();
    drawTable(add(tables, "div", "", { "data-table": "parts" }), partsTable(named), Infinity);
    for (const [key, table] of Object.entries(story.tables)) {
      drawTable(add(tables, "div", "", { class: "stacked", "data-table": key }), table);
    }
  }

  // Without a `seed`, a row opens on the one that best explains its figures.
  function showRow(seed = rows.selectedOptions[0].dataset.opensOn) {
    const offered = [...panel.querySelectorAll(`script[data-of="${rows.value}"]`)].map((one) => one.dataset);
    seeds.replaceChildren(...offered.map((one) => new Option(one.label, one.seed, false, one.seed === seed)));
    for (const row of section.querySelectorAll("tr[data-row]")) row.classList.toggle("chosen", row.dataset.row === rows.value);
    return showTrial();
  }

  // A story's address is #story-CELL-ROW-SEED, so it can be shared, and the browser's Back button leaves it.
  async function followAddress() {
    const [, cell, row, seed] = location.hash.match(/^#story-(\d+)-(\d+)-(\d+)$/) ?? [];
    if (cell !== panel.dataset.cell || !find(`script[data-of="${row}"]`)) return;
    rows.value = row;
    await showRow(seed);
    panel.scrollIntoView();
    find("h3").focus({ preventScroll: true });
  }

  rows.onchange = () => showRow();
  seeds.onchange = showTrial;
  for (const row of section.querySelectorAll("tr[data-row]")) {
    const link = row.querySelector("a.name");
    // Going to the address that the page already has would raise no event.
    link.addEventListener("click", () => link.hash === location.hash && followAddress());
    row.addEventListener("click", (event) => event.target.closest("a") || link.click());
  }
  window.addEventListener("hashchange", followAddress);
  followAddress();
  window.addEventListener("resize", () => story && redraw());
  // A report may hold hundreds of cells, so each opens its first story only when it comes near.
  new IntersectionObserver((entries) => !latest && entries.some((entry) => entry.isIntersecting) && showRow(), {
    rootMargin: "2000px",
  }).observe(section);
}

document.querySelectorAll(".story").forEach(setUpStory);
