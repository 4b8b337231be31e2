"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (selector) => document.querySelector(selector);
const number = (n) => n.toLocaleString("en");
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const versions = (backend) => Object.entries(backend.versions).map((pair) => pair.join(" "));

// Children that are strings become text nodes, so nothing in the results is ever parsed as markup.
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") node.addEventListener("click", value);
    else node.setAttribute(name, value);
  }
  node.append(...children.flat().filter((child) => child || child === 0));
  return node;
}

function table(headers, rows) {
  const head = el("tr", {}, headers.map((text) => el("th", { scope: "col" }, text)));
  const body = rows.map((row) => el("tr", {}, row.map((cell) => el("td", {}, cell))));
  return el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), el("tbody", {}, body)));
}

const facts = (pairs) =>
  el("dl", {}, pairs.filter(([, value]) => value).flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]));
const counted = (counts) => Object.entries(counts).map(([reason, n]) => `${reason} (${number(n)})`).join("; ");

// The matrix.

const counts = new Map();
for (const [backend, op, dtype, ...row] of data.cells) {
  for (const key of [JSON.stringify([backend, op, dtype]), JSON.stringify([backend, op, ""])]) {
    counts.set(key, row.map((n, k) => n + (counts.get(key)?.[k] ?? 0)));
  }
}

function cellOf(backend, op, dtype) {
  const row = counts.get(JSON.stringify([backend.name, op, dtype])) ?? data.statuses.map(() => 0);
  const n = Object.fromEntries(data.statuses.map((status, k) => [status, row[k]]));
  const declared = backend.ops[op]?.dtypes;
  const lacks = op in backend.lacks || (declared && (dtype ? !declared.includes(dtype) : !declared.length));
  const status = data.statuses.find((each) => n[each]) ?? (lacks ? "unsupported" : "not run");
  const judged = n.crashes + n.differs + n.known + n.conforms;
  const notable = status === "known" ? n.known : n.crashes + n.differs;
  const text = notable ? `${number(notable)} of ${number(judged)}` : judged ? number(judged) : "";
  return { backend, op, dtype, n, status, text };
}

function cellButton(cell) {
  const label = `${cell.op} ${cell.dtype} on ${cell.backend.name}: ${data.words[cell.status]} ${cell.text}`;
  const attributes = { class: cell.status.replace(" ", "-"), "aria-label": label, tabindex: -1, onclick: () => openCell(cell) };
  return el("td", {}, el("button", attributes, `${data.symbols[cell.status]} ${cell.text}`));
}

const expanded = new Set();

function drawMatrix(focusOp) {
  const [text, dtype, name, status] = ["#op", "#dtype", "#backend", "#status"].map((id) => $(id).value);
  const backends = data.backends.filter((backend) => !name || backend.name === name);
  const wanted = (cells) => !status || cells.some((cell) => cell.status === status || cell.n[status] > 0);
  const ops = Object.keys(data.ops).filter(
    (op) => op.includes(text.trim().toLowerCase()) && (!dtype || data.ops[op].includes(dtype)) && data.backends.some((each) => op in each.ops),
  );
  const rows = [];
  let shown = 0;
  for (const op of ops) {
    const cells = backends.map((backend) => cellOf(backend, op, dtype));
    if (!wanted(cells)) continue;
    const open = expanded.has(op) && !dtype;
    const toggle = () => (expanded.delete(op) || expanded.add(op), drawMatrix(op));
    const attributes = { "aria-expanded": open, "data-op": op, tabindex: -1, onclick: toggle };
    const heading = dtype ? `${op} ${dtype}` : el("button", attributes, `${open ? "▾" : "▸"} ${op}`);
    rows.push(el("tr", {}, el("th", { scope: "row" }, heading), cells.map(cellButton)));
    shown += 1;
    for (const each of open ? data.ops[op] : []) {
      const own = backends.map((backend) => cellOf(backend, op, each));
      if (wanted(own)) rows.push(el("tr", { class: "dtype" }, el("th", { scope: "row" }, each), own.map(cellButton)));
    }
  }
  const headers = backends.map((each) => el("th", { scope: "col" }, each.name, el("small", { class: "quiet" }, versions(each)[0])));
  $("#cells").replaceChildren(el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "op"), headers)), el("tbody", {}, rows));
  $("#shown").textContent = `${plural(shown, "op")} shown. Open an op for its dtypes, or a cell for its cases. Arrow keys move between cells.`;
  const buttons = [...$("#cells").querySelectorAll("button")];
  const current = buttons.find((button) => focusOp && button.dataset.op === focusOp) ?? buttons[0];
  if (current) current.tabIndex = 0;
  if (focusOp) current.focus();
}

// The matrix is one tab stop, and the arrow keys move within it.
$("#cells").addEventListener("keydown", (event) => {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const cell = event.target.closest("td, th");
  if (!step || !cell) return;
  event.preventDefault();
  const row = $("#cells").rows[cell.parentElement.rowIndex + step[0]];
  const next = row?.cells[cell.cellIndex + step[1]]?.querySelector("button") ?? (step[0] && row?.querySelector("button"));
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
});

function fillFilter(id, all, options, label = (value) => value) {
  $(id).append(el("option", { value: "" }, all), ...options.map((value) => el("option", { value }, label(value))));
}

// A cell's cases.

function grid({ title, rows }) {
  const meaning = { read: "read by the first wrong element", wrong: "wrong", "": "" };
  const body = rows.map((row) => el("tr", {}, row.map(({ text, mark }) => el("td", { class: mark, title: meaning[mark] }, text))));
  return el("table", { class: "grid" }, el("caption", {}, title), body);
}

function repro(script) {
  const code = el("pre", { tabindex: 0 }, script);
  async function copy({ target }) {
    try {
      await navigator.clipboard.writeText(script);
      target.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code);
      target.textContent = document.execCommand("copy") ? "Copied" : "Selected: press Ctrl+C";
    }
  }
  return [el("button", { onclick: copy, "aria-live": "polite" }, "Copy repro"), code];
}

function caseDetail(found) {
  const wrong = found.elements.map((each) => ["Wrong", `${each.at} is ${each.got}, expected ${each.expected}: ${each.reads}; ${each.origin}`]);
  const peers = Object.entries(found.peers ?? {}).map((pair) => pair.join(": "));
  return [
    facts([
      ["Smallest case", el("code", {}, found.call)],
      ["Fails", found.fails],
      ["Seen", found.message],
      ...wrong,
      ["Others", peers.join("; ")],
      ["Hint", found.hint],
      ["Files", found.case && `${found.case}, ${found.repro}`],
    ]),
    el("div", { class: "grids" }, found.grids.map(grid)),
    ...(found.script ? repro(found.script) : []),
  ];
}

const findingCount = (finding) => (finding.at_least ? "at least " : "") + plural(finding.count, "case");
const findingArticle = (finding) =>
  el("article", {}, el("h3", {}, `${finding.cause} `, el("span", { class: "quiet" }, findingCount(finding))), caseDetail(finding));

function knownArticle(entry) {
  const link = /^https?:\/\//.test(entry.link) ? el("a", { href: entry.link, rel: "noreferrer" }, entry.link) : entry.link;
  const nature = {bug: "a bug", convention: "a documented convention", unspecified: "left open by the documentation"}[entry.nature];
  return el(
    "article", {}, el("h3", {}, entry.reason),
    facts([["Known as", `${entry.id}, ${nature}`], ["Upstream", link], ["Stale", entry.stale && `its pinned case ${entry.stale}`]]),
    entry.example ? caseDetail(entry.example) : [],
  );
}

function openDialog(title, ...content) {
  $("#title").textContent = title;
  $("#detail").replaceChildren(...content);
  $("dialog").showModal();
}

function openCell({ backend, op, dtype, n, status }) {
  const findings = data.findings.filter((each) => each.backend === backend.name && each.op === op && (!dtype || each.dtypes.includes(dtype)));
  const here = (key) => (dtype ? key === `${op} ${dtype}` : key.startsWith(`${op} `));
  const known = data.known.filter((each) => each.backend === backend.name && Object.keys(each.cells).some(here));
  const about = backend.ops[op];
  const reasons = Object.entries(about?.unsupported ?? {}).filter(() => n.unsupported);
  openDialog(
    `${op} ${dtype} on ${backend.name}: ${data.words[status]}`,
    facts([
      ["Cases", data.statuses.filter((each) => n[each]).map((each) => `${number(n[each])} ${data.words[each]}`).join(", ")],
      ["Unsupported", backend.lacks[op] ?? (dtype && about && !about.dtypes.includes(dtype) ? "outside its declared dtypes" : "")],
      ["Unsupported in this op", counted(Object.fromEntries(reasons.slice(0, 6)))],
      ["Declared domain", about?.domain.join("; ")],
      ["Declared precision", declaredPrecision(backend, op, dtype)],
      ["Skipped", counted(about?.skipped ?? {})],
      ["All cases up to", about?.sweep],
    ]),
    ...findings.map(findingArticle),
    ...known.map(knownArticle),
  );
}

// The other sections.

function section(title, ...content) {
  const id = title.toLowerCase().replace(" ", "-");
  $("main").append(el("section", { id }, el("h2", {}, title), content));
  $("nav").append(el("a", { href: `#${id}` }, title));
}

const opener = (text, title, article) => el("button", { onclick: () => openDialog(title, article()) }, text);

function drawFindings() {
  const rows = data.findings.map((each) => [
    each.backend, each.op, each.cause, findingCount(each), opener("Open", `${each.op} on ${each.backend}`, () => findingArticle(each)),
  ]);
  if (rows.length) section("Findings", table(["backend", "op", "cause", "fails", ""], rows));
}

function drawWarnings() {
  if (data.warnings.length) section("Warnings", el("ul", {}, data.warnings.map((text) => el("li", {}, text))));
}

function drawConventions() {
  const topics = [...new Set(data.backends.flatMap((backend) => Object.keys(backend.conventions)))];
  const rows = topics.map((topic) => [topic, ...data.backends.map((backend) => backend.conventions[topic] ?? "∅")]);
  if (rows.length) section("Conventions", el("p", { class: "quiet" }, "Measured by probes in these runs."), table(["", ...data.backends.map((each) => each.name)], rows));
}

function declaredPrecision(backend, op, dtype) {
  return (backend.precision ?? [])
    .filter((each) => each.ops.includes(op) && (!dtype || each.dtypes.includes(dtype)))
    .map((each) => `${each.dtypes.join(", ")}: ${Object.entries(each.declares).map((pair) => pair.join(" = ")).join(", ")}`)
    .join("; ");
}

function drawKnown() {
  const rows = data.known.map((each) => [
    each.backend, each.stale ? "stale" : each.nature, each.reason, number(each.count), opener("Open", `${each.id} on ${each.backend}`, () => knownArticle(each)),
  ]);
  if (rows.length) section("Known divergences", table(["backend", "nature", "reason", "cases", ""], rows));
}

function drawCoverage() {
  section("Coverage", ...data.backends.map((backend) => {
    const ops = Object.entries(backend.ops);
    const [classes, missed] = [(op) => op.classes, (op) => op.missed.length].map((of) => ops.reduce((sum, [, op]) => sum + of(op), 0));
    const rows = ops.map(([name, op]) => [
      name, `${op.classes - op.missed.length} of ${op.classes}`, op.missed.join("; "), [...op.domain, counted(op.left_out)].filter(Boolean).join("; "), counted(op.skipped), op.sweep, declaredPrecision(backend, name),
    ]);
    const summary = el("summary", {}, `${backend.name}: ${number(classes - missed)} of ${number(classes)} classes met`);
    return el("details", {}, summary, table(["op", "met", "not met", "left out", "skipped", "all cases up to", "declared precision"], rows));
  }));
}

function drawBenchmarks() {
  const bar = (result) => result?.share === undefined
    ? result?.problem ?? ""
    : el("div", { class: "bar" }, el("span", { style: `width: ${Math.min(result.share, 1.1) * 9}rem` }), `${Math.round(100 * result.share)}%`);
  const charts = data.benchmarks.flatMap(({ hardware, bandwidth, contestants, rows }) => [
    el("h3", {}, `${hardware}: share of the copy bandwidth, ${number(Math.round(bandwidth / 1e9))} GB/s`),
    table(["workload", "dtype", ...contestants], rows.map((row) => [row.name, row.dtype, ...contestants.map((name) => bar(row.results[name]))])),
  ]);
  if (charts.length) section("Benchmarks", ...charts);
}

function drawRuns() {
  const backends = data.backends.map((each) => [each.name, versions(each).join(", "), each.hardware, each.note]);
  const absent = Object.entries(data.not_run).map(([name, why]) => [name, "", "", `Did not run: ${why}`]);
  const runs = data.runs.map((run) => [el("code", {}, run.command), run.seed, run.profile, `${run.seconds} s`, run.finished, [run.platform, ...versions(run)].join(", ")]);
  section("Runs", table(["backend", "versions", "hardware", "note"], [...backends, ...absent]), el("br", {}), table(["command", "seed", "profile", "took", "finished", "on"], runs));
}

fillFilter("#dtype", "all", [...new Set(Object.values(data.ops).flat())]);
fillFilter("#backend", "all", data.backends.map((backend) => backend.name));
fillFilter("#status", "any", Object.keys(data.symbols), (status) => data.words[status]);
$("#legend").append(...Object.entries(data.symbols).map(([status, symbol]) => el("span", { class: status.replace(" ", "-") }, `${symbol} ${data.words[status]}`)));
$("form[role=search]").addEventListener("input", () => drawMatrix());
$("form[role=search]").addEventListener("submit", (event) => event.preventDefault());
drawMatrix();
for (const draw of [drawFindings, drawWarnings, drawConventions, drawKnown, drawBenchmarks, drawCoverage, drawRuns]) draw();
