// What changes in a move from one backend to another, and from one dialect to another.

const pairOf = ({ from, to }) => [backendNamed(from) ?? data.backends[0], backendNamed(to) ?? data.backends[1]];
const ran = (cell) => !["unsupported", "not-run"].includes(cell.state);

function comparisonControls(state) {
  const [from, to] = pairOf(state);
  return [
    heading(2, "What changes if I move?"),
    controls(
      select("From", "from", backendOptions(), from.name),
      select("To", "to", backendOptions(), to.name),
      select("Dtype", "dtype", asOptions(DTYPES, "all"), state.dtype),
      search("Op", "pool, pad2d…"),
    ),
  ];
}

// Returns each way in which a cell departs from the definition, with its state.
const departures = (cell) =>
  new Map([
    ...cell.findings.map((each) => [sentence(each.cause), "fails"]),
    ...cell.seen.filter((each) => !each.invalid).map((each) => [each.entry.reason, stateOfEntry(each.entry)]),
  ]);

function departureList(cell, other) {
  const [own, theirs] = [departures(cell), departures(other)];
  const items = [...own].map(([text, state]) => [badge(state, ""), " ", withCode(text), theirs.has(text) && " (On both.)"]);
  return [list(items) || p(cell.state === "fails" ? badge("fails") : cell.decided ? badge("conforms", "every valid call tried is right") : badge("inconclusive")), link(addressOfCell(cell), "Details")];
}

function comparison(state) {
  const backends = pairOf(state);
  const [from, to] = backends.map((each) => each.name);
  const pairs = OPS.filter((op) => matchesSearch(op)).map((op) => backends.map((each) => cellOf(each, op, state.dtype)));
  const texts = (cell) => [cell.state === "fails", ...departures(cell).keys()].sort().join();
  const kinds = groupBy(pairs, ([a, b]) => (!ran(a) ? ran(b) && "gained" : !ran(b) ? b.state : texts(a) === texts(b) ? "same" : "changed"));
  const dtypesLost = ([a, b]) => !state.dtype && data.ops[a.op].filter((each) => ran(cellOf(a.backend, a.op, each)) && cellOf(b.backend, b.op, each).state === "unsupported");
  const both = pairs.filter((pair) => pair.every(ran));
  const narrower = both.map((pair) => [pair[1], dtypesLost(pair)]).filter(([, lost]) => lost.length);
  const names = (kind, title) => kinds.has(kind) && [heading(3, `${title} (${kinds.get(kind).length})`), cellLinks(kinds.get(kind).map(([, b]) => b), (cell) => cell.op)];
  const topics = Object.keys(backends[0].conventions).filter((topic) => topic in backends[1].conventions && backends[0].conventions[topic] !== backends[1].conventions[topic]);
  const changed = kinds.get("changed") ?? [];
  return [
    el("p", { class: "lead", id: "answer" }, `Both run ${plural(both.length, "op")} here, and ${number(changed.length)} of those may give other results on ${to} than on ${from}.`),
    changed.length && [
      heading(3, "Where each departs from the definition"),
      table(["op", from, to], changed.map(([a, b]) => [code(a.op), departureList(a, b), departureList(b, a)])),
    ],
    names("unsupported", `Ops that ${to} lacks`),
    kinds.has("unsupported") && quietNote("It may have the same call ", link({ view: "equivalents" }, "in another dialect"), "."),
    narrower.length && collapsible(`${plural(narrower.length, "op")} with dtypes that ${to} lacks`, table(["op", "dtypes"], narrower.map(([cell, lost]) => [code(cell.op), lost.join(", ")]))),
    names("not-run", `Ops that were not run on ${to}`),
    names("same", "Ops with no known difference"),
    names("gained", `Ops that only ${to} ran`),
    topics.length && [heading(3, "Conventions that differ"), table(["topic", from, to], topics.map((topic) => [topic, ...backends.map((each) => each.conventions[topic])]))],
  ];
}

function equivalentsControls({ rank }) {
  return [
    heading(2, "PyTorch's calls in ONNX and TensorFlow"),
    quietNote("Two calls count as the same if, at every size tried, their definitions read the same elements with the same weights. This compares specifications. A runtime may still depart from its own."),
    controls(search("Call", "bilinear, avg_pool…"), select("Spatial axes", "rank", [["", "2"], ["1", "1"], ["3", "3"]], rank)),
  ];
}

function spelling({ op, attributes, only_if, open }) {
  const operator = op.startsWith("onnx_") ? op.split("_").slice(1).map((word) => word[0].toUpperCase() + word.slice(1)).join("") : op;
  return el(
    "div", { class: "spelling" },
    only_if && el("strong", {}, `Only if ${only_if}: `),
    OPS.includes(op) ? link({ q: op }, operator) : operator,
    attributes.map((each) => el("div", {}, code(each))),
    attributes.includes("scales=[1, 1, *scale]") && quietNote("Some kernels ignore the scale of an axis that keeps its size, such as 7 at 1.1. Give 1 for that axis on both sides."),
    open && quietNote("At some sizes the specification also allows another result, as for ", code(open), "."),
  );
}

function equivalents({ rank, q }) {
  const wanted = /[123]d/.test(q ?? "") ? "d" : `${rank ?? 2}d`;
  const rows = data.equivalents.filter((row) => row.op.includes(wanted) && matchesSearch(row.op, row.call, row.op.startsWith("upsample") ? "resize" : ""));
  const column = (found) => (found.length ? found.map(spelling) : "None means the same.");
  if (!rows.length) return el("p", { role: "status" }, "No call fits these filters.");
  const cells = (row) => [[code(row.call), quietNote(`${row.op}, at ${row.tried} sizes`)], column(row.onnx), column(row.tf)];
  return table(["PyTorch", "ONNX", "TensorFlow and LiteRT (NHWC)"], rows.map(cells));
}
