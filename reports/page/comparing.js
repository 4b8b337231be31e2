// What changes in a move from one backend to another.

const pairOf = ({ from, to }) => [backendNamed(from) ?? data.backends[0], backendNamed(to) ?? data.backends[1]];

function comparisonControls(state) {
  const [from, to] = pairOf(state);
  return [
    heading(2, "What changes if I move?"),
    controls(
      select("From", "from", backendOptions(), from.name),
      select("To", "to", backendOptions(), to.name),
      select("Dtype", "dtype", asOptions(DTYPES, "all"), state.dtype),
      search("Op", SEARCH_HINT),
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

function rewrittenRow(cell) {
  const { cells, operators, isWhole } = rewriteOf(cell);
  const becomes = [operators, !isWhole && el("span", { class: "quiet" }, ", under conditions")];
  return [link(addressOfCell(cell), code(cell.op)), becomes, cellLinks(cells, (each) => `${each.op}: ${STATES[each.state].word}`)];
}

function comparison(state) {
  const backends = pairOf(state);
  const [from, to] = backends.map((each) => each.name);
  const pairs = OPS.filter((op) => matchesSearch(state.q, namesOf(op))).map((op) => backends.map((each) => cellOf(each, op, state.dtype)));
  const texts = (cell) => [cell.state === "fails", ...departures(cell).keys()].sort().join();
  const kinds = groupBy(pairs, ([a, b]) => {
    if (!ran(a)) return ran(b) && !rewriteOf(a) && "gained";
    if (!ran(b)) return rewriteOf(b) ? "rewritten" : b.state;
    return texts(a) === texts(b) ? "same" : "changed";
  });
  const dtypesLost = ([a, b]) => !state.dtype && dtypesOf(a.op).filter((each) => ran(cellOf(a.backend, a.op, each)) && !ran(cellOf(b.backend, b.op, each)));
  const both = pairs.filter((pair) => pair.every(ran));
  const narrower = both.map((pair) => [pair[1], dtypesLost(pair)]).filter(([, lost]) => lost.length);
  const names = (kind, title) => kinds.has(kind) && [heading(3, `${title} (${kinds.get(kind).length})`), cellLinks(kinds.get(kind).map(([, b]) => b), (cell) => cell.op)];
  const topics = Object.keys(backends[0].conventions).filter((topic) => topic in backends[1].conventions && backends[0].conventions[topic] !== backends[1].conventions[topic]);
  const changed = kinds.get("changed") ?? [];
  const rewritten = (kinds.get("rewritten") ?? []).map(([, b]) => b);
  const said = [
    both.length && `Both ran ${plural(both.length, "op")} here, and ${number(changed.length)} of those may give other results on ${to} than on ${from}.`,
    rewritten.length && `${plural(rewritten.length, both.length ? "more op" : "op")} of ${from} can be rewritten for ${to}, wholly or in part.`,
  ];
  return [
    el("p", { class: "lead", id: "answer" }, nonEmpty(said).join(" ") || "This report has no such op that ran on both."),
    changed.length && [
      heading(3, "Where each departs from the definition"),
      table(["op", from, to], changed.map(([a, b]) => [code(a.op), departureList(a, b), departureList(b, a)])),
    ],
    rewritten.length && [heading(3, `Ops that ${to} has under another name (${rewritten.length})`), table(["op", "becomes", `on ${to}`], rewritten.map(rewrittenRow))],
    names("unsupported", `Ops that ${to} declined`),
    narrower.length && collapsible(`${plural(narrower.length, "op")} with dtypes that did not run on ${to}`, table(["op", "dtypes"], narrower.map(([cell, lost]) => [code(cell.op), lost.join(", ")]))),
    names("same", "Ops with no known difference"),
    names("not-run", `Ops that were not tried on ${to}`),
    kinds.has("not-run") && quietNote("The engine may still have them."),
    names("gained", `Ops that only ${to} ran`),
    topics.length && [heading(3, "Conventions that differ"), table(["topic", from, to], topics.map((topic) => [topic, ...backends.map((each) => each.conventions[topic])]))],
  ];
}
