"use strict";
const { thresholds, revisions, groups } = JSON.parse(document.getElementById("data").textContent);
const FILTERS = { device: "Device", arch: "Architecture", machine: "Machine", mode: "Mode", dtype: "Dtype", suite: "Suite", backend: "Backend" };
const PAGE = 50, MOST_BARS = 24, MOST_SERIES = 16, MISSING = "–";
const FIELDS = Object.keys(FILTERS);
const collator = new Intl.Collator(undefined, { numeric: true });
for (const group of groups) {
  group.key = JSON.stringify(FIELDS.map((field) => group[field]));
  group.measured = [...new Set(group.models.flatMap(([, results]) => results.map(([place]) => place)))].sort((a, b) => a - b);
}
groups.sort((a, b) => collator.compare(a.key, b.key));

// The view lives in the URL's fragment, so it can be bookmarked and shared. Typing adds nothing to the history.
const view = () => new URLSearchParams(location.hash.slice(1));
function change(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  history["model" in changes ? "replaceState" : "pushState"](null, "", `#${next}`);
  draw();
}

// Children are nodes or text, never markup.
function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}
const fill = (id, ...children) => document.getElementById(id).replaceChildren(...children);
const note = (text) => element("p", { className: "note" }, text);
const distinct = (values) => [...new Set(values)];
const present = (values) => values.filter((value) => value != null);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const mean = (values) => (values.length ? sum(values) / values.length : null);
const geomean = (values) => (values.length ? Math.exp(mean(values.map(Math.log))) : null);

const times = (value) => `${value.toFixed(2)}×`;
const seconds = (value) => `${value.toFixed(1)} s`;
const FIGURES = {
  speedup: { title: "Speed-up", format: times, noise: (a, b) => a.speedup * Math.max(thresholds.speedup, (a.spread ?? 0) + (b.spread ?? 0)) },
  compile_seconds: { title: "Compile time", format: seconds, lowerIsBetter: true, noise: (a) => Math.max(thresholds.compile_seconds, a.compile_seconds * thresholds.compile) },
  memory_ratio: { title: "Memory ratio", format: times, noise: (a) => a.memory_ratio * thresholds.memory },
};

const commit = (place) => revisions[place]?.name.replace(/^([0-9a-f]{8})[0-9a-f]{4,}$/, "$1") || "no commit";

function readResult([place, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread]) {
  return { place, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread };
}

// Each model's current result as of one revision. For the last, that is what `summary` counts.
function asOf(group, place) {
  const found = group.models.map(([model, results]) => [model, results.findLast(([at]) => at <= place)]);
  return found.filter(([, result]) => result).map(([model, result]) => ({ model, group, ...readResult(result) }));
}

const all = (rows, name) => present(rows.map((row) => row[name]));
const AVERAGES = {
  speedup: (rows) => geomean(all(rows, "speedup").filter((value) => value > 0)),
  compile_seconds: (rows) => mean(all(rows, "compile_seconds")),
  memory_ratio: (rows) => mean(all(rows, "memory_ratio").filter((value) => value > 0)),
  passed: (rows) => (all(rows, "passed").length ? sum(all(rows, "passed")) : null),
};

// The figures over all of `rows`. Each is also compared with the base, over just the models that both sides have.
function totals(rows) {
  const found = { total: all(rows, "passed").length, shared: {} };
  for (const [name, average] of Object.entries(AVERAGES)) {
    const both = rows.filter((row) => row[name] != null && row.base?.[name] != null);
    found[name] = average(rows);
    if (both.length) found.shared[name] = { [name]: average(both), base: { [name]: average(both.map((row) => row.base)) }, count: both.length, isAll: both.length === all(rows, name).length };
  }
  return found;
}

function trend(name, row) {
  const { base } = row, { noise, lowerIsBetter } = FIGURES[name];
  if (base?.[name] == null || row[name] == null || Math.abs(row[name] - base[name]) <= noise(base, row)) return "";
  return row[name] < base[name] === Boolean(lowerIsBetter) ? "better" : "worse";
}

// The arrow points the way that the number moved, and the colour says whether that is good.
function compared(before, after, className, hasRisen) {
  const now = element("span", { className }, after + (hasRisen == null || !className ? "" : hasRisen ? " ▲" : " ▼"));
  return before == null ? now : element("span", {}, element("span", { className: "was" }, `${before} → `), now);
}

function figure(name, row) {
  const show = (value) => (value == null ? MISSING : FIGURES[name].format(value));
  return compared(row.base && show(row.base[name]), show(row[name]), trend(name, row), row[name] > row.base?.[name]);
}

function total(name, row) {
  const shared = row.shared[name], gain = shared && shared[name] - shared.base[name];
  const show = (values, count, base) => name !== "passed" ? figure(name, { [name]: values[name], base })
    : compared(base && `${base.passed}/${count}`, values.passed == null ? MISSING : `${values.passed}/${count}`, base && gain ? (gain > 0 ? "better" : "worse") : "", gain > 0);
  if (shared?.isAll) return show(shared, shared.count, shared.base);
  return element("span", {}, show(row, row.total), shared ? element("small", {}, `${shared.count} on both sides: `, show(shared, shared.count, shared.base)) : "");
}

// Each configuration as of the new revision, with its base. By default those are its own last two.
function choose(state) {
  const placeOf = (key) => revisions.findIndex(({ name }) => name === state.get(key));
  const shown = groups.filter((group) => FIELDS.every((field) => !state.get(field) || state.get(field) === group[field]));
  const summaries = [], models = [], search = (state.get("model") ?? "").toLowerCase();
  for (const group of shown) {
    const place = state.get("new") ? placeOf("new") : group.measured.at(-1);
    const basePlace = state.get("base") ? placeOf("base") : (group.measured.findLast((at) => at < place) ?? -1);
    const rows = asOf(group, place), before = new Map(basePlace === place ? [] : asOf(group, basePlace).map((row) => [row.model, row]));
    for (const row of rows) {
      row.isMissing = row.place !== place;
      row.base = row.isMissing ? undefined : before.get(row.model);
      row.regressed = Boolean(row.base?.passed && row.passed === false) || Object.keys(FIGURES).some((name) => trend(name, row) === "worse");
      before.delete(row.model);
      models.push(row);
    }
    for (const { model } of before.values()) models.push({ model, group, isMissing: true, regressed: false });
    if (rows.length) summaries.push({ ...group, ...totals(rows), place, basePlace });
  }
  const varying = FIELDS.filter((field) => distinct(shown.map((group) => group[field])).length > 1);
  const wanted = { regressions: (row) => row.regressed, failures: (row) => row.passed === false, missing: (row) => row.isMissing }[state.get("only")];
  const listed = models.filter((row) => row.model.toLowerCase().includes(search) && (!wanted || wanted(row)));
  return { shown, summaries, models, listed, varying };
}

// The controls are made once, so that typing and focus are never disturbed.
function makeFilters() {
  const select = (name, title, options) => element("label", {}, title, element("select", { id: name, name }, ...options.map(([key, text]) => new Option(text, key))));
  const commits = revisions.map(({ name, time }, place) => [name, commit(place) + (time && commit(place) !== name ? ` (${new Date(time * 1000).toISOString().slice(0, 10)})` : "")]).filter(([name]) => name).reverse();
  fill(
    "filters",
    ...FIELDS.map((field) => select(field, FILTERS[field], [["", "All"], ...distinct(groups.map((group) => group[field])).sort(collator.compare).map((value) => [value, value])])),
    select("base", "Base commit", [["", "Previous"], ["none", "None"], ...commits]),
    select("new", "New commit", [["", "Latest"], ...commits]),
    select("only", "Models", [["", "All"], ["regressions", "Regressions"], ["failures", "Failures"], ["missing", "Missing"]]),
    element("label", {}, "Name contains", element("input", { id: "model", name: "model", type: "search" })),
  );
}

function drawFilters(state, { summaries }) {
  for (const control of filters.elements) if (control.value !== (state.get(control.name) ?? "")) control.value = state.get(control.name) ?? "";
  for (const [id, title, key] of [["base", "Previous", "basePlace"], ["new", "Latest", "place"]]) {
    const places = distinct(summaries.map((row) => row[key]).filter((place) => place >= 0));
    document.getElementById(id).options[0].text = state.get(id) || !places.length ? title : `${title}: ${places.length > 1 ? "each one's own" : commit(places[0])}`;
  }
  const isSame = summaries.length && summaries.every((row) => row.place === row.basePlace);
  fill("notice", isSame ? "The base and the new commit are the same, so nothing is compared." : "");
}

function drawPanels({ models }) {
  const now = totals(models), paired = models.filter((row) => row.base).length, regressed = sum(models.map((row) => row.regressed));
  const missing = models.filter((row) => row.isMissing).length;
  const panel = (title, value, detail) => element("div", { className: "panel" }, title, element("strong", {}, value), element("small", {}, detail));
  fill(
    "panels",
    panel("Pass rate", now.passed == null ? MISSING : `${Math.floor((100 * now.passed) / now.total)}%`, now.passed == null ? "no accuracy results" : `${now.passed} of ${now.total}`),
    panel("Speed-up", total("speedup", now), "geometric mean, over eager"),
    panel("Compile time", total("compile_seconds", now), "mean"),
    panel("Memory ratio", total("memory_ratio", now), "eager's peak over compiled"),
    panel("Regressions", element("span", { className: regressed ? "worse" : "" }, paired ? `${regressed}` : MISSING), (paired ? `of ${paired} compared with the base` : "no base commit") + (missing ? `; ${missing} missing` : "")),
  );
}

// A column is [title, value to sort by, what to show, class].
function drawTable(id, state, columns, rows) {
  if (!rows.length) return fill(id, note("No results match these filters."));
  const sorted = state.get(`${id}-sort`) ?? "", descending = sorted.startsWith("-");
  const by = columns.find(([title]) => title === sorted.replace(/^-/, ""))?.[1];
  if (by) {
    const compare = (a, b) => (typeof a === "string" ? collator.compare(a, b) : a - b) * (descending ? -1 : 1);
    rows = rows.map((row) => [by(row), row]).sort(([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : compare(a, b))).map(([, row]) => row);
  }
  const pages = Math.ceil(rows.length / PAGE), page = Math.min(Math.max(parseInt(state.get(`${id}-page`)) || 0, 0), pages - 1);
  const head = columns.map(([title, value, , className = ""]) => {
    const onclick = () => change({ [`${id}-sort`]: sorted === title ? `-${title}` : title, [`${id}-page`]: "" });
    return element("th", { className, onclick, ariaSort: value === by ? (descending ? "descending" : "ascending") : "none" }, element("button", { id: `${id}-by-${title}` }, title));
  });
  const body = rows.slice(page * PAGE, (page + 1) * PAGE).map((row) =>
    element("tr", { className: row.regressed ? "regression" : "" }, ...columns.map(([title, value, show, className = ""]) => element("td", { className, title }, (show ?? value)(row) ?? MISSING))));
  const turn = (text, to) => element("button", { id: `${id}-${text}`, ariaDisabled: to < 0 || to >= pages, onclick: () => to >= 0 && to < pages && change({ [`${id}-page`]: `${to}` }) }, text);
  fill(
    id,
    element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body))),
    pages > 1 ? element("nav", {}, turn("Previous", page - 1), turn("Next", page + 1), `page ${page + 1} of ${pages}, ${rows.length} rows`) : "",
  );
}

function drawTables(state, { summaries, listed, varying }) {
  const columnsOf = (show) => Object.entries(FIGURES).map(([name, { title }]) => [title, (row) => row[name], (row) => show(name, row), "number"]);
  const figures = columnsOf(figure), fields = FIELDS.filter((field) => groups.some((group) => group[field] !== "unknown"));
  const notes = (row) => present([row.isMissing && row.place != null ? `Its last result, from ${commit(row.place)}: ${row.accuracy ?? "measured"}` : null, row.reason || null]).join(". ");
  const status = (row) => row.isMissing ? "missing" : row.accuracy ?? (row.passed === false ? "did not run" : null);
  const showStatus = (row) => compared(row.base && status(row.base) !== status(row) ? status(row.base) : null, status(row) ?? MISSING, row.passed === false ? "failed" : "");
  // PyTorch's own files lack these, and empty columns would push the failure reasons out of sight.
  const ifKnown = (...columns) => columns.filter(([, value]) => listed.some((row) => value(row) != null));
  drawTable("summary", state, [
    ...fields.map((field) => [FILTERS[field], (row) => row[field]]),
    ...(revisions.length > 1 ? [["Commit", (row) => row.place, (row) => compared(row.basePlace < 0 ? null : commit(row.basePlace), commit(row.place), "")]] : []),
    ["Pass rate", (row) => (row.passed == null ? null : row.passed / row.total), (row) => total("passed", row), "number"],
    ...columnsOf(total),
  ], summaries);
  drawTable("models", state, [
    ["Model", (row) => row.model],
    ...varying.map((field) => [FILTERS[field], (row) => row.group[field]]),
    ["Accuracy", status, showStatus],
    ...ifKnown(["Served by", (row) => row.served || null]),
    figures[0],
    ...ifKnown(
      ["Spread", (row) => row.spread, (row) => (row.spread == null ? null : `±${(100 * row.spread).toFixed(1)}%`), "number"],
      ["ms a call", (row) => row.latency, (row) => (row.latency == null ? null : `${Number(row.latency.toPrecision(3))}`), "number"],
    ),
    ...figures.slice(1),
    ["Notes", notes, null, "text"],
  ], listed);
}

const chartLibrary = (async () => {
  const packed = document.getElementById("chart-library").textContent;
  if (!packed) return null;
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  const source = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(element("script", {}, source));
  return window.Plotly;
})();

async function drawCharts({ shown, listed, varying }) {
  const plotly = await chartLibrary, ink = getComputedStyle(document.body).color;
  // Plotly reads a few tags in its labels, so names are escaped. Long ones are wrapped.
  const plain = (text) => (text.match(/.{1,22}/gsu) ?? []).map((part) => part.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;").replace(/%\{/g, "% {")).join("<br>");
  const label = (group) => (varying.length ? varying : ["backend"]).map((field) => group[field]).join(" · ");
  const color = (group) => `hsl(${(215 + 137.5 * shown.indexOf(group)) % 360}, 65%, ${[50, 36, 66][shown.indexOf(group) % 3]}%)`;
  function plot(id, series, trace, layout, cut) {
    const holder = document.getElementById(id), canvas = element("div"), drawn = series.slice(0, MOST_SERIES);
    if (holder.firstChild) plotly?.purge(holder.firstChild);
    if (!plotly || !series.length) return fill(id, note(plotly ? "These results have no speed-ups." : "Charts need Plotly: install compilehub[bench], and build the page again."));
    // The legend is the page's own, so that it wraps, and never covers a bar.
    const legend = drawn.map((group) => element("li", {}, element("i", { style: `background: ${color(group)}` }), label(group)));
    fill(id, canvas, element("ul", { className: "legend" }, ...legend), cut || series.length > MOST_SERIES ? note("Not all results fit in the chart; filter to see the others.") : "");
    const style = { margin: { l: 44, r: 12, t: 8, b: 30 }, font: { family: "system-ui, sans-serif", color: ink }, paper_bgcolor: "transparent", plot_bgcolor: "transparent", showlegend: false };
    plotly.newPlot(canvas, drawn.map((group) => ({ name: plain(label(group)), marker: { color: color(group) }, ...trace(group) })), { ...style, ...layout }, { displayModeBar: false, responsive: true });
  }
  const ratios = { rangemode: "tozero", ticksuffix: "×", hoverformat: ".2f", gridcolor: "#8884" }, eager = { type: "line", line: { color: ink, width: 1, dash: "dot" } };

  const timed = listed.filter((row) => row.speedup != null), names = distinct(timed.map((row) => row.model)), series = distinct(timed.map((row) => row.group));
  const bars = new Set(names.slice(0, MOST_BARS));
  plot("speedups", series, (group) => {
    const rows = timed.filter((row) => row.group === group && bars.has(row.model));
    const error_x = { array: rows.map((row) => (row.spread == null ? null : row.spread * row.speedup)), color: ink, thickness: 1, width: 2 };
    return { type: "bar", orientation: "h", y: rows.map((row) => plain(row.model)), x: rows.map((row) => row.speedup), error_x };
  }, {
    height: Math.max(240, 50 + bars.size * Math.max(34, 12 * Math.min(series.length, MOST_SERIES))), xaxis: ratios,
    yaxis: { type: "category", automargin: true, autorange: "reversed" }, shapes: [{ ...eager, yref: "paper", x0: 1, x1: 1, y0: 0, y1: 1 }],
  }, names.length > MOST_BARS);

  const dated = revisions.every(({ time }) => time);
  plot("trend", shown.filter((group) => group.models.some(([, results]) => results.some((result) => readResult(result).speedup))), (group) => ({
    mode: "lines+markers", text: group.measured.map((place) => plain(commit(place))), y: group.measured.map((place) => AVERAGES.speedup(asOf(group, place))),
    x: group.measured.map((place) => (dated ? new Date(revisions[place].time * 1000).toISOString() : plain(commit(place)))),
  }), { height: 320, xaxis: { type: dated ? "date" : "category", automargin: true, showgrid: false }, yaxis: ratios, shapes: [{ ...eager, xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1 }] });
}

function draw() {
  const state = view(), chosen = choose(state), focused = document.activeElement.id;
  drawFilters(state, chosen);
  drawPanels(chosen);
  drawTables(state, chosen);
  drawCharts(chosen);
  if (focused) document.getElementById(focused)?.focus();
}

const filters = document.getElementById("filters");
filters.oninput = ({ target }) => change({ [target.name]: target.value, "models-page": "", "summary-page": "" });
filters.onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", draw);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
makeFilters();
draw();
