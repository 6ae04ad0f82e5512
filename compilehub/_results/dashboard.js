"use strict";
// This only draws. Each verdict and each configuration's mean comes from Python, by the code that `summary` uses.
const { revisions, oldestChoice, groups } = JSON.parse(document.getElementById("data").textContent);
const FILTERS = { device: "Device", arch: "Architecture", machine: "Machine", mode: "Mode", dtype: "Dtype", suite: "Suite", backend: "Backend" };
const HARDWARE = ["device", "arch", "machine"];
const PAGE = 50, MOST_BARS = 24, MOST_SERIES = 16, MISSING = "–", NO_BASE = -1;
const FIELDS = Object.keys(FILTERS);
const collator = new Intl.Collator(undefined, { numeric: true });
const keyOf = (group, fields) => JSON.stringify(fields.map((field) => group[field]));
groups.sort((a, b) => collator.compare(keyOf(a, FIELDS), keyOf(b, FIELDS)));

// The view lives in the URL's fragment, so it can be bookmarked and shared. A name that is typed is one step of the history.
const view = () => new URLSearchParams(location.hash.slice(1));
function change(changes) {
  const next = view();
  for (const [key, value] of Object.entries(changes)) value ? next.set(key, value) : next.delete(key);
  const isTyping = "model" in changes;
  const goesOnTyping = isTyping && history.state?.isTyping;
  history[goesOnTyping ? "replaceState" : "pushState"]({ isTyping }, "", `#${next}`);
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

const times = (value) => `${value.toFixed(2)}×`;
const seconds = (value) => `${value.toFixed(1)} s`;
const FIGURES = {
  speedup: { title: "Speed-up", format: times },
  compile_seconds: { title: "Compile time", format: seconds },
  memory_ratio: { title: "Memory ratio", format: times },
};

const commit = (place) => revisions[place]?.name.replace(/^([0-9a-f]{8})[0-9a-f]{4,}$/, "$1") || "no commit";
const shownValue = (name, value) => (value == null ? MISSING : FIGURES[name].format(value));

function readResult(values) {
  if (!values) return undefined;
  const [place, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread] = values;
  return { place, passed, accuracy, served, reason, speedup, compile_seconds, memory_ratio, latency, spread };
}

// The arrow points the way that the number moved, and the colour says whether that is good.
function compared(before, after, className = "", hasRisen = null) {
  const arrow = className && hasRisen != null ? (hasRisen ? " ▲" : " ▼") : "";
  const now = element("span", { className }, after + arrow);
  return before == null ? now : element("span", {}, element("span", { className: "was" }, `${before} → `), now);
}

function figure(name, row) {
  return compared(row.base && shownValue(name, row.base[name]), shownValue(name, row[name]), row.changes?.[name], row[name] > row.base?.[name]);
}

// A configuration's total. Where only some of its models have a base, their own totals stand under it.
function total(name, { totals, counts, shared }) {
  const isCount = name === "passed";
  const show = (value, count) => (isCount && value != null ? `${value}/${count}` : shownValue(name, value));
  const both = shared[name];
  if (!both) return show(totals[name], totals.total);
  const comparison = compared(show(both.base, both.count), show(both.now, both.count), both.change, both.now > both.base);
  if (both.count === (isCount ? totals.total : counts[name])) return comparison;
  return element("span", {}, show(totals[name], totals.total), element("small", {}, `${both.count} on both sides: `, comparison));
}

// The commit that the URL names, whole or by its first digits. With none, or a problem, the default holds.
function namedCommit(state, key) {
  const name = state.get(key);
  if (!name) return {};
  if (key === "base" && name === "none") return { place: NO_BASE };
  const places = revisions.map((_, place) => place);
  const exact = places.filter((place) => revisions[place].name === name);
  const found = exact.length ? exact : places.filter((place) => revisions[place].name.startsWith(name.toLowerCase()));
  if (found.length === 1 && found[0] >= oldestChoice) return { place: found[0] };
  const cause = found.length > 1 ? "fits several commits" : found.length ? "is too old to compare here" : "is not in these results";
  return { problem: `The ${key} commit "${name}" ${cause}, so the default is shown.` };
}

// Each configuration's view for the chosen commits. By default those are the last two that its machine ran.
function choose(state) {
  const chosen = { base: namedCommit(state, "base"), new: namedCommit(state, "new") };
  const shown = groups.filter((group) => FIELDS.every((field) => !state.get(field) || state.get(field) === group[field]));
  const summaries = [], models = [];
  for (const group of shown) {
    const lastUpTo = (limit) => group.revisions.findLast((place) => place <= limit) ?? NO_BASE;
    const place = lastUpTo(chosen.new.place ?? Infinity);
    const basePlace = lastUpTo(chosen.base.place ?? place - 1);
    const { models: entries, ...totals } = group.views[`${basePlace} ${place}`];
    for (const entry of entries) {
      const [model, results] = group.models[entry.model];
      models.push({ ...entry, ...readResult(results[entry.now]), model, group, base: readResult(results[entry.base]) });
    }
    if (entries.length) summaries.push({ group, ...totals, place, basePlace, rows: models.slice(-entries.length) });
  }
  const varying = FIELDS.filter((field) => distinct(shown.map((group) => group[field])).length > 1);
  const wanted = { regressions: (row) => row.regression, failures: (row) => row.passed === false, missing: (row) => row.missing }[state.get("only")];
  const search = (state.get("model") ?? "").toLowerCase();
  const listed = models.filter((row) => row.model.toLowerCase().includes(search) && (!wanted || wanted(row)));
  return { chosen, shown, summaries, models, listed, varying };
}

// The controls are made once, so that typing and focus are never disturbed.
function makeFilters() {
  const select = (name, title, options) => element("label", {}, title, element("select", { id: name, name }, ...options.map(([key, text]) => new Option(text, key))));
  const commits = revisions.map(({ name, time }, place) => [name, commit(place) + (time && commit(place) !== name ? ` (${new Date(time * 1000).toISOString().slice(0, 10)})` : "")]).slice(oldestChoice).filter(([name]) => name).reverse();
  fill(
    "filters",
    ...FIELDS.map((field) => select(field, FILTERS[field], [["", "All"], ...distinct(groups.map((group) => group[field])).sort(collator.compare).map((value) => [value, value])])),
    select("base", "Base commit", [["", "Previous"], ["none", "None"], ...commits]),
    select("new", "New commit", [["", "Latest"], ...commits]),
    select("only", "Models", [["", "All"], ["regressions", "Regressions"], ["failures", "Failures"], ["missing", "Missing"]]),
    element("label", {}, "Name contains", element("input", { id: "model", name: "model", type: "search" })),
  );
}

function drawFilters(state, { chosen, summaries }) {
  const valueOf = (name) => (chosen[name] && chosen[name].place !== NO_BASE ? revisions[chosen[name].place]?.name : state.get(name)) ?? "";
  for (const control of filters.elements) if (control.value !== valueOf(control.name)) control.value = valueOf(control.name);
  for (const [id, title, key] of [["base", "Previous", "basePlace"], ["new", "Latest", "place"]]) {
    const places = distinct(summaries.map((row) => row[key]).filter((place) => place >= 0));
    const isDefault = chosen[id].place == null && places.length;
    document.getElementById(id).options[0].text = isDefault ? `${title}: ${places.length > 1 ? "each machine's own" : commit(places[0])}` : title;
  }
  const isSame = summaries.length && summaries.every((row) => row.place === row.basePlace);
  const notices = [chosen.base.problem, chosen.new.problem, isSame ? "The base and the new commit are the same, so nothing is compared." : null];
  fill("notice", present(notices).join(" "));
}

// The mean over several configurations of one machine, from each one's mean and count.
function combined(name, summaries) {
  if (summaries.length === 1) return total(name, summaries[0]);
  const parts = summaries.filter(({ counts }) => counts[name]);
  if (!parts.length) return MISSING;
  const [scale, unscale] = name === "speedup" ? [Math.log, Math.exp] : [Number, Number];
  const weighted = sum(parts.map(({ totals, counts }) => scale(totals[name]) * counts[name]));
  return shownValue(name, unscale(weighted / sum(parts.map(({ counts }) => counts[name]))));
}

function drawPanels({ summaries, models }) {
  const panel = (title, value, detail) => element("div", { className: "panel" }, title, element("strong", {}, value), element("small", {}, detail));
  const machines = distinct(summaries.map(({ group }) => keyOf(group, HARDWARE))).length;
  const mean = (name, detail) => machines > 1 ? panel(FIGURES[name].title, MISSING, `${machines} machines or devices; choose one`) : panel(FIGURES[name].title, combined(name, summaries), detail);
  const judged = summaries.map(({ totals }) => totals).filter(({ passed }) => passed != null);
  const passed = sum(judged.map((totals) => totals.passed)), count = sum(judged.map((totals) => totals.total));
  const paired = models.filter((row) => row.base && row.place != null).length;
  const regressed = models.filter((row) => row.regression).length;
  const missing = models.filter((row) => row.missing).length;
  fill(
    "panels",
    panel("Pass rate", count ? `${Math.floor((100 * passed) / count)}%` : MISSING, count ? `${passed} of ${count}` : "no accuracy results"),
    mean("speedup", "geometric mean, over eager"),
    mean("compile_seconds", "mean"),
    mean("memory_ratio", "eager's peak over compiled"),
    panel("Regressions", element("span", { className: regressed ? "worse" : "" }, paired ? `${regressed}` : MISSING), (paired ? `of ${paired} compared with the base` : "nothing to compare") + (missing ? `; ${missing} missing` : "")),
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
    const onclick = ({ currentTarget }) => {
      currentTarget.firstChild.focus({ preventScroll: true });
      change({ [`${id}-sort`]: sorted === title ? `-${title}` : title, [`${id}-page`]: "" });
    };
    return element("th", { className, onclick, ariaSort: value === by ? (descending ? "descending" : "ascending") : "none" }, element("button", { id: `${id}-by-${title}` }, title));
  });
  const body = rows.slice(page * PAGE, (page + 1) * PAGE).map((row) =>
    element("tr", { className: row.regression ? "regression" : "" }, ...columns.map(([title, value, show, className = ""]) => element("td", { className, title }, (show ?? value)(row) ?? MISSING))));
  const turn = (text, to) => element("button", { id: `${id}-${text}`, ariaDisabled: to < 0 || to >= pages, onclick: () => to >= 0 && to < pages && change({ [`${id}-page`]: `${to}` }) }, text);
  const scrolled = document.querySelector(`#${id} .scroll`)?.scrollLeft ?? 0;
  fill(
    id,
    element("div", { className: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body))),
    pages > 1 ? element("nav", {}, turn("Previous", page - 1), turn("Next", page + 1), `page ${page + 1} of ${pages}, ${rows.length} rows`) : "",
  );
  document.querySelector(`#${id} .scroll`).scrollLeft = scrolled;
}

// The commits that some rows' figures really come from, which after a partial run are not just the chosen ones.
function sources(rows) {
  const names = (results) => {
    const places = distinct(present(results.map((result) => result?.place))).sort((a, b) => a - b);
    return places.length > 3 ? `${places.length} commits` : places.map(commit).join(", ");
  };
  return compared(names(rows.map((row) => row.base)) || null, names(rows) || MISSING);
}

function drawTables(state, { summaries, listed, varying }) {
  // Labels that all rows share are said once, and a machine's long name comes last, so the figures stay in sight.
  const labels = (fields) => fields.map((field) => [FILTERS[field], (row) => row.group[field], null, "label"]);
  const leading = varying.filter((field) => field !== "machine"), trailing = labels(varying.filter((field) => field === "machine"));
  const common = FIELDS.filter((field) => summaries.length && !varying.includes(field) && summaries[0].group[field] !== "unknown");
  fill("common", common.map((field) => summaries[0].group[field]).join(" · "));
  const ifSeveral = (...columns) => (revisions.length > 1 ? columns : []);
  drawTable("summary", state, [
    ...labels(leading.length ? leading : ["backend"]),
    ["Pass rate", ({ totals }) => (totals.passed == null ? null : totals.passed / totals.total), (row) => total("passed", row), "number"],
    ...Object.entries(FIGURES).map(([name, { title }]) => [title, (row) => row.totals[name], (row) => total(name, row), "number"]),
    ...ifSeveral(["Commit", (row) => row.place, (row) => sources(row.rows)], ["Missing", (row) => row.rows.filter(({ missing }) => missing).length || null, null, "number"]),
    ...trailing,
  ], summaries);

  const figures = Object.entries(FIGURES).map(([name, { title }]) => [title, (row) => row[name], (row) => figure(name, row), "number"]);
  const outcome = (result) => result.accuracy ?? (result.passed === false ? "did not run" : null);
  const status = (row) => (row.missing ? "missing" : outcome(row));
  const showStatus = (row) => compared(row.base && outcome(row.base) !== status(row) ? outcome(row.base) : null, status(row) ?? MISSING, row.passed === false ? "failed" : "");
  const notes = (row) => present([row.missing && row.place != null ? `Its last result, from ${commit(row.place)}: ${row.accuracy ?? "measured"}` : null, row.reason || null]).join(". ");
  // PyTorch's own files lack these, and empty columns would push the failure reasons out of sight.
  const ifKnown = (...columns) => columns.filter(([, value]) => listed.some((row) => value(row) != null));
  drawTable("models", state, [
    ["Model", (row) => row.model, null, "label"],
    ...labels(leading),
    ["Accuracy", status, showStatus],
    ...figures,
    ...ifSeveral(["Commit", (row) => row.place, (row) => sources([row])]),
    ...ifKnown(
      ["Served by", (row) => row.served || null, null, "label"],
      ["Spread", (row) => row.spread, (row) => (row.spread == null ? null : `±${(100 * row.spread).toFixed(1)}%`), "number"],
      ["ms a call", (row) => row.latency, (row) => (row.latency == null ? null : `${Number(row.latency.toPrecision(3))}`), "number"],
    ),
    ...trailing,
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

  // A commit stands where it was first measured. Without a date for each, they are spaced evenly, in that order.
  const dated = revisions.every(({ time }) => time);
  const trends = shown.filter((group) => group.trend.some(([, speedup]) => speedup));
  const ticks = distinct(trends.flatMap((group) => group.trend.map(([place]) => place))).sort((a, b) => a - b);
  const labelled = ticks.filter((_, index) => index % Math.ceil(ticks.length / 8) === 0);
  const xaxis = dated ? { type: "date" } : { tickvals: labelled, ticktext: labelled.map((place) => plain(commit(place))), zeroline: false };
  plot("trend", trends, (group) => ({
    mode: "lines+markers", text: group.trend.map(([place]) => plain(commit(place))), y: group.trend.map(([, speedup]) => speedup),
    x: group.trend.map(([place]) => (dated ? new Date(revisions[place].time * 1000).toISOString() : place)),
  }), { height: 320, xaxis: { ...xaxis, automargin: true, showgrid: false }, yaxis: ratios, shapes: [{ ...eager, xref: "paper", x0: 0, x1: 1, y0: 1, y1: 1 }] });
}

function draw() {
  const state = view(), chosen = choose(state), focused = document.activeElement.id;
  drawFilters(state, chosen);
  drawPanels(chosen);
  drawTables(state, chosen);
  drawCharts(chosen);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

const filters = document.getElementById("filters");
filters.oninput = ({ target }) => change({ [target.name]: target.value, "models-page": "", "summary-page": "" });
filters.onsubmit = (event) => event.preventDefault();
addEventListener("hashchange", draw);
matchMedia("(prefers-color-scheme: dark)").onchange = draw;
makeFilters();
draw();
