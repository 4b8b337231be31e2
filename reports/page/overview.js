// The first screen: what failed and what to do about it, and then the matrix.

const MOST_CARDS = 5;

function failuresAndWarnings() {
  const [first, rest] = [data.findings.slice(0, MOST_CARDS), data.findings.slice(MOST_CARDS)];
  const rows = rest.map((each) => [link(addressOfCell({ backend: backendNamed(each.backend), op: each.op }), each.op), each.backend, each.cause]);
  const steps = data.steps.length && el("section", { class: "next" }, heading(2, "What to do next"), list(data.steps.map(withCode)));
  const stale = data.known.filter((entry) => entry.stale).map((entry) => `${entry.backend}: the record ${entry.id} is out of date. Its example ${entry.stale}.`);
  const warnings = [...data.warnings, ...stale];
  return [
    steps,
    first.length && [heading(2, "What failed, and why"), first.map(findingCard)],
    rest.length && [heading(3, plural(rest.length, "more finding")), table(["op", "backend", "cause"], rows)],
    warnings.length && el("details", { open: warnings.length <= MOST_CARDS ? "" : undefined }, el("summary", {}, plural(warnings.length, "warning")), list(warnings)),
  ];
}

function overviewControls({ dtype, backend, state }) {
  const states = Object.entries(STATES).map(([name, { word }]) => [name, word]);
  return [
    failuresAndWarnings(),
    OPS.length && [
      heading(2, "Will my op match?"),
      quietNote("Each backend (an engine, or a file of kernels) was given random calls of its ops, and each result was held to the op's exact definition. Choose a cell to read when it does not match."),
      controls(
        search("Op", SEARCH_HINT),
        select("Dtype", "dtype", asOptions(DTYPES, "all"), dtype),
        select("Backend", "backend", backendOptions("all"), backend),
        select("Result", "state", [["", "any"], ...states], state),
      ),
      el("ul", { class: "key", "aria-label": "Key" }, Object.entries(STATES).map(([name, { meaning }]) => el("li", {}, badge(name), " ", meaning)), rewrittenKey()),
    ],
  ];
}

const rewrittenKey = () =>
  REWRITTEN_OPS.length && el("li", {}, el("span", { class: "badge conforms rewritten" }, "✓ rewritten"), " The backend was tried on another framework's ops that mean the same. “In part” means that a rewrite is known for only some calls.");

const cellLink = (cell, classes, label, text) => el("td", {}, el("a", { href: addressOf(addressOfCell(cell)), class: classes, "aria-label": label, title: label, tabindex: -1 }, text));

function rewrittenCell(cell, { state, cells, isWhole }) {
  const label = `${cell.op} on ${cell.backend.name}: ${STATES[state].word}, as ${inWords(cells.map((each) => each.op))}${isWhole ? "" : ", for some calls"}`;
  return cellLink(cell, `${state} rewritten`, label, `${STATES[state].symbol} ${isWhole ? "rewritten" : "in part"}`);
}

function matrixCell(cell) {
  if (rewriteOf(cell)) return rewrittenCell(cell, rewriteOf(cell));
  const { symbol, word } = STATES[cell.state];
  const affected = cell.state === "fails" ? cell.n.crashes + cell.n.differs : cell.n.known;
  const differs = affected || (cell.judged && cell.seen.length);
  const count = differs ? `${number(affected)} of ${number(cell.judged)}` : cell.state === "conforms" ? number(cell.judged) : "";
  const label = `${cell.op} on ${cell.backend.name}: ${word}${count && `, ${count} cases${differs ? " differ" : ""}`}`;
  return cellLink(cell, cell.state, label, `${symbol} ${count}`);
}

function matrix({ dtype, backend, state, q }) {
  const backends = data.backends.filter((each) => !backend || each.name === backend);
  const ops = (q ? ANSWERED_OPS : OPS).filter((op) => matchesSearch(q, namesOf(op), data.groups?.[op]) && (!dtype || dtypesOf(op).includes(dtype)));
  const cells = new Map(ops.map((op) => [op, backends.map((each) => cellOf(each, op, dtype))]));
  const shown = ops.filter((op) => !state || cells.get(op).some((cell) => (rewriteOf(cell) ?? cell).state === state));
  if (!shown.length) return OPS.length && el("p", { role: "status" }, "No op of this report fits these filters.");
  const head = backends.map((each) => el("th", { scope: "col" }, each.name, el("small", { class: "quiet" }, Object.values(each.versions)[0])));
  const bodies = inGroups(shown).map(([title, group]) => el(
    "tbody", {},
    el("tr", { class: "group" }, el("th", { scope: "rowgroup", colspan: backends.length + 1 }, el("span", {}, title))),
    group.map((op) => el("tr", { class: "op" }, el("th", { scope: "row" }, op), cells.get(op).map(matrixCell))),
  ));
  const whole = el("table", { id: "matrix", onkeydown: moveInMatrix }, el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "op"), head)), bodies);
  whole.querySelector("a").tabIndex = 0;
  const said = `${plural(shown.length, "op")}. A cell gives the calls that differ, out of the random ones tried. If that is 0, a recorded call differs. Ops named onnx_… are ONNX's, tf_… are TensorFlow's and LiteRT's, and …_backward are gradients. Arrow keys move between cells.`;
  return [el("p", { class: "quiet", role: "status" }, said), el("div", { class: "scroll tall" }, whole)];
}

// The matrix is one tab stop, and the arrow keys move within it.
function moveInMatrix(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const [cell, rows] = [event.target.closest("td"), [...event.currentTarget.querySelectorAll(".op")]];
  const next = rows[rows.indexOf(cell.parentElement) + step[0]]?.cells[cell.cellIndex + step[1]]?.querySelector("a");
  if (!next) return;
  event.target.tabIndex = -1;
  next.tabIndex = 0;
  next.focus();
}
