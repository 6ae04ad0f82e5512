"use strict";
const { thresholds, revisions, groups } = JSON.parse(document.getElementById("data").textContent);
const FILTERS = { device: "Device", arch: "Architecture", mode: "Mode", dtype: "Dtype", suite: "Suite", backend: "Backend" };
const COLORS = ["#2f6fdf", "#e8842c", "#2a9d6f", "#a05bd1", "#d1495b", "#19a7c0", "#8a6d3b", "#6b7686"];
const PAGE = 50, MOST_BARS = 24, MOST_SERIES = 12, MISSING = "–";
const FIELDS = Object.keys(FILTERS);
const collator = new Intl.Collator(undefined, { numeric: true });
const order = new Map(revisions.map(({ name }, index) => [name, index]));
for (const group of groups) group.key = JSON.stringify(FIELDS.map((field) => group[field]));
groups.sort((a, b) => collator.compare(a.key, b.key) || order.get(a.revision) - order.get(b.revision));

// The view lives in the URL's fragment, so it can be bookmarked and shared.
const view = () => new URLSearchParams(location.hash.slice(1));
function change(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  location.hash = next.toString();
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

function readModel([model, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread]) {
  return { model, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread };
}

function trend(name, row) {
  const { base } = row, { noise, lowerIsBetter } = FIGURES[name];
  if (base?.[name] == null || row[name] == null || Math.abs(row[name] - base[name]) <= noise(base, row)) return "";
  return row[name] < base[name] === Boolean(lowerIsBetter) ? "better" : "worse";
}

function compared(before, after, className) {
  const mark = { worse: " ▼", better: " ▲" }[className] ?? "";
  const now = element("span", { className }, after + mark);
  return before == null ? now : element("span", {}, element("span", { className: "was" }, `${before} → `), now);
}

function figure(name, row) {
  const show = (value) => (value == null ? MISSING : FIGURES[name].format(value));
  return compared(row.base && show(row.base[name]), show(row[name]), trend(name, row));
}

function passRate(row) {
  const show = ({ passed, total }) => (passed == null ? MISSING : `${passed}/${total}`);
  const gain = row.base?.passed == null || row.passed == null ? 0 : row.passed / row.total - row.base.passed / row.base.total;
  return compared(row.base && show(row.base), show(row), gain < 0 ? "worse" : gain > 0 ? "better" : "");
}

// Each configuration at the new revision, with its base. By default those are its own last two.
function choose(state) {
  const histories = new Map();
  for (const group of groups) {
    if (FIELDS.some((field) => state.get(field) && state.get(field) !== group[field])) continue;
    histories.has(group.key) ? histories.get(group.key).push(group) : histories.set(group.key, [group]);
  }
  const at = (history, name) => history.find((group) => group.revision === name);
  const summaries = [], models = [], search = (state.get("model") ?? "").toLowerCase();
  for (const history of histories.values()) {
    const group = state.get("new") ? at(history, state.get("new")) : history.at(-1);
    if (!group) continue;
    const base = state.get("base") ? at(history, state.get("base")) : history[history.indexOf(group) - 1];
    const before = new Map(base?.models.map((entry) => [entry[0], readModel(entry)]));
    summaries.push({ ...group, base });
    for (const entry of group.models) {
      const row = { ...readModel(entry), group, base: before.get(entry[0]) };
      row.regressed = Boolean(row.base?.passed && row.passed === false) || Object.keys(FIGURES).some((name) => trend(name, row) === "worse");
      models.push(row);
    }
  }
  const varying = FIELDS.filter((field) => distinct(summaries.map((group) => group[field])).length > 1);
  const wanted = { regressions: (row) => row.regressed, failures: (row) => row.passed === false }[state.get("only")];
  const listed = models.filter((row) => row.model.toLowerCase().includes(search) && (!wanted || wanted(row)));
  return { histories: [...histories.values()], summaries, models, listed, varying };
}

function drawFilters(state) {
  function select(name, title, options) {
    const value = state.get(name) ?? "";
    if (!options.some(([key]) => key === value)) options.push([value, value]);
    const control = element("select", { id: name, name }, ...options.map(([key, text]) => new Option(text, key, false, key === value)));
    return element("label", {}, title, control);
  }
  const commits = revisions.filter(({ name }) => name).reverse().map(({ name, time }) => {
    const day = time ? ` (${new Date(time * 1000).toISOString().slice(0, 10)})` : "";
    return [name, /^[0-9a-f]{12,}$/.test(name) ? name.slice(0, 8) + day : name];
  });
  const focused = document.activeElement.id;
  fill(
    "filters",
    ...FIELDS.map((field) => select(field, FILTERS[field], [["", "All"], ...distinct(groups.map((group) => group[field])).sort(collator.compare).map((value) => [value, value])])),
    select("base", "Base commit", [["", "Previous"], ["none", "None"], ...commits]),
    select("new", "New commit", [["", "Latest"], ...commits]),
    select("only", "Models", [["", "All"], ["regressions", "Regressions"], ["failures", "Failures"]]),
    element("label", {}, "Name contains", element("input", { id: "model", name: "model", type: "search", value: state.get("model") ?? "" })),
  );
  if (focused) document.getElementById(focused)?.focus();
}

function drawPanels({ models }) {
  function totals(rows) {
    const verdicts = present(rows.map((row) => row.passed)), all = (name) => present(rows.map((row) => row[name]));
    return {
      passed: verdicts.length ? sum(verdicts) : null,
      total: verdicts.length,
      speedup: geomean(all("speedup").filter((value) => value > 0)),
      compile_seconds: mean(all("compile_seconds")),
      memory_ratio: mean(all("memory_ratio")),
    };
  }
  const now = totals(models), paired = models.filter((row) => row.base).length, regressed = sum(models.map((row) => row.regressed));
  const panel = (title, value, detail) => element("div", { className: "panel" }, title, element("strong", {}, value), element("small", {}, detail));
  fill(
    "panels",
    panel("Pass rate", now.passed == null ? MISSING : `${Math.floor((100 * now.passed) / now.total)}%`, now.passed == null ? "no accuracy results" : `${now.passed} of ${now.total}`),
    panel("Speed-up", figure("speedup", now), "geometric mean, over eager"),
    panel("Compile time", figure("compile_seconds", now), "mean"),
    panel("Memory ratio", figure("memory_ratio", now), "eager's peak over compiled"),
    panel("Regressions", element("span", { className: regressed ? "worse" : "" }, paired ? `${regressed}` : MISSING), paired ? `of ${paired} compared with the base` : "no base commit"),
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
    return element("th", { className, onclick, ariaSort: value === by ? (descending ? "descending" : "ascending") : "none" }, element("button", {}, title));
  });
  const body = rows.slice(page * PAGE, (page + 1) * PAGE).map((row) =>
    element("tr", { className: row.regressed ? "regression" : "" }, ...columns.map(([, value, show, className = ""]) => element("td", { className }, (show ?? value)(row) ?? MISSING))));
  const turn = (text, to) => element("button", { disabled: to < 0 || to >= pages, onclick: () => change({ [`${id}-page`]: `${to}` }) }, text);
  fill(
    id,
    element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body))),
    pages > 1 ? element("nav", {}, turn("Previous", page - 1), turn("Next", page + 1), `page ${page + 1} of ${pages}, ${rows.length} rows`) : "",
  );
}

function drawTables(state, { summaries, listed, varying }) {
  const figures = Object.entries(FIGURES).map(([name, { title }]) => [title, (row) => row[name], (row) => figure(name, row), "number"]);
  const status = (row) => row.accuracy ?? (row.passed === false ? "did not run" : null);
  const showStatus = (row) => compared(row.base && status(row.base) !== status(row) ? status(row.base) : null, status(row) ?? MISSING, row.passed === false ? "failed" : "");
  // PyTorch's own files lack these, and empty columns would push the failure reasons out of sight.
  const ifKnown = (...columns) => columns.filter(([, value]) => listed.some((row) => value(row) != null));
  drawTable("summary", state, [
    ...FIELDS.map((field) => [FILTERS[field], (row) => row[field]]),
    ["Pass rate", (row) => (row.passed == null ? null : row.passed / row.total), passRate, "number"],
    ...figures,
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
    ["Notes", (row) => row.reason, null, "text"],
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

async function drawCharts({ histories, listed, varying }) {
  const plotly = await chartLibrary;
  // Plotly reads a few tags in its labels, so names are escaped.
  const plain = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;").replace(/%\{/g, "% {");
  const label = (group) => plain((varying.length ? varying : ["backend"]).map((field) => group[field]).join(" · "));
  const keys = histories.map(([group]) => group.key), color = (group) => COLORS[keys.indexOf(group.key) % COLORS.length];
  function plot(id, traces, xaxis, empty, cut) {
    const holder = document.getElementById(id), canvas = element("div");
    if (holder.firstChild) plotly?.purge(holder.firstChild);
    if (!plotly || !traces.length) return fill(id, note(plotly ? empty : "Charts need Plotly: install compilehub[bench], and build the page again."));
    fill(id, canvas, cut ? note("Not all results fit in the chart; filter to see the others.") : "");
    const eager = { type: "line", xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1, line: { color: "#5d6879", width: 1, dash: "dot" } };
    plotly.newPlot(canvas, traces, {
      height: 320, margin: { l: 44, r: 12, t: 8, b: 30 }, font: { family: "system-ui, sans-serif" }, shapes: [eager], showlegend: true,
      legend: { orientation: "h", y: 1, yanchor: "bottom" }, xaxis: { automargin: true, ...xaxis }, yaxis: { rangemode: "tozero", ticksuffix: "×", hoverformat: ".2f" },
    }, { displayModeBar: false, responsive: true });
  }

  const timed = listed.filter((row) => row.speedup != null), names = distinct(timed.map((row) => row.model)), series = distinct(timed.map((row) => row.group));
  const shown = new Set(names.slice(0, MOST_BARS));
  plot("speedups", series.slice(0, MOST_SERIES).map((group) => {
    const rows = timed.filter((row) => row.group === group && shown.has(row.model));
    const error_y = { array: rows.map((row) => (row.spread == null ? null : row.spread * row.speedup)), color: "#1c2330", thickness: 1, width: 2 };
    return { type: "bar", name: label(group), marker: { color: color(group) }, x: rows.map((row) => plain(row.model)), y: rows.map((row) => row.speedup), error_y };
  }), { type: "category" }, "These results have no speed-ups.", names.length > MOST_BARS || series.length > MOST_SERIES);

  const dated = revisions.every(({ time }) => time), lines = histories.map((history) => history.filter((group) => group.speedup != null)).filter((history) => history.length);
  const when = ({ revision }) => (dated ? new Date(revisions[order.get(revision)].time * 1000).toISOString() : plain(revision.slice(0, 16)) || "no commit");
  plot("trend", lines.slice(0, MOST_SERIES).map((history) => ({
    mode: "lines+markers", name: label(history[0]), marker: { color: color(history[0]) },
    x: history.map(when), y: history.map((group) => group.speedup), text: history.map((group) => plain(group.revision.slice(0, 20))),
  })), { type: dated ? "date" : "category" }, "These results have no speed-ups.", lines.length > MOST_SERIES);
}

function draw() {
  const state = view(), chosen = choose(state);
  drawFilters(state);
  drawPanels(chosen);
  drawTables(state, chosen);
  drawCharts(chosen);
}

const filters = document.getElementById("filters");
filters.onchange = ({ target }) => change({ [target.name]: target.value, "models-page": "", "summary-page": "" });
filters.onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", draw);
draw();
