// One op, dtype and backend: whether it matches, and exactly when not.

function askedCell({ op, dtype, backend }) {
  return cellOf(backendNamed(backend) ?? data.backends[0], Object.hasOwn(data.ops, op ?? "") ? op : OPS[0], dtype);
}

function answerControls(state) {
  const cell = askedCell(state);
  const ops = inGroups(unique([...OPS, cell.op])).map(([title, group]) => [title, asOptions(group)]);
  return controls(
    select("Op", "op", ops, cell.op),
    select("Dtype", "dtype", asOptions(unique([...DTYPES, ...nonEmpty([cell.dtype])]), "any"), cell.dtype),
    select("Backend", "backend", backendOptions(), cell.backend.name),
  );
}

const reasonsWithCounts = (counts) => Object.entries(counts ?? {}).slice(0, 6).map(([reason, n]) => `${reason} (${number(n)})`).join("; ");

function whyUnsupported({ backend, op, dtype, n }) {
  if (op in backend.lacks) return `${backend.name} does not have this op: ${backend.lacks[op]}.`;
  if (n.unsupported) return `${backend.name} declined every case. Its reasons, over all dtypes: ${reasonsWithCounts(backend.ops[op].unsupported)}.`;
  if (dtype && !data.ops[op].includes(dtype)) return `The op is not defined for ${dtype}, or the run left that dtype out.`;
  return `${backend.name} does not take ${dtype || "any of the chosen dtypes"} for this op.`;
}

function unfinishedNote({ backend, op }) {
  const skipped = reasonsWithCounts(backend.ops[op]?.skipped);
  if (!data.complete) return " The run did not finish, so more cases were planned.";
  return skipped ? ` More cases were planned, and skipped: ${skipped}.` : "";
}

function shortAnswer(cell) {
  const { state, n, judged, seen } = cell;
  const valid = seen.filter((each) => !each.invalid).length;
  if (state === "unsupported") return whyUnsupported(cell);
  if (state === "not-run") return `Nothing is known: this report has no case of it.${unfinishedNote(cell)}`;
  if (state === "fails") return `No. ${number(n.crashes + n.differs)} of ${plural(judged, "case")} failed, and no known divergence covers that.`;
  if (!cell.decided) return `Not known. A wrong result would have passed the ${plural(judged, "case")} tried too.`;
  const unseen = cell.divergences.filter((each) => !each.seen && !each.invalid).length;
  const caution = (unseen ? ` But ${plural(unseen, "more condition")} on record may apply, which no case here showed.` : "") + unfinishedNote(cell);
  if (state === "conforms") return `Yes, on all of the ${plural(judged, "case")} tried.${caution}`;
  if (seen.length && !valid) return `Yes, on every valid call that was tried. It does not refuse some invalid ones.${caution}`;
  return `Yes, except under the ${valid > 1 ? `${valid} conditions` : "condition"} below. Every other valid call that was tried was right.${caution}`;
}

function declaredPrecision(backend, op, dtype) {
  return (backend.precision ?? [])
    .filter((each) => each.ops.includes(op) && (!dtype || each.dtypes.includes(dtype)))
    .map((each) => `${each.dtypes.join(", ")}: ${Object.entries(each.declares).map((pair) => pair.join(" = ")).join(", ")}`)
    .join("; ");
}

function whatWasTried({ backend, op, dtype, n, judged }) {
  const about = backend.ops[op];
  const runs = data.runs.filter((run) => run.backends.includes(backend.name));
  const routes = Object.keys(about?.routes ?? {}).filter(Boolean);
  return [
    heading(3, "What was tried"),
    factList([
      ["Version", [...versionsOf(backend), `on ${backend.hardware}`].join(", ")],
      ["Note", backend.note],
      ["Cases", judged && `${number(judged)}, with random shapes, layouts and values: ${number(n.conforms)} right, ${number(n.known)} known to differ, ${number(n.crashes + n.differs)} failed`],
      ["Declined", judged && n.unsupported && `${plural(n.unsupported, "more case")}. The reasons, over all dtypes: ${reasonsWithCounts(about.unsupported)}`],
      ["Routes", routes.length && `The main way to call the op, and also: ${routes.join(", ")}`],
      ["Narrower arithmetic that was allowed", declaredPrecision(backend, op, dtype)],
      ["Only calls with", about?.domain.join("; ")],
      ["Skipped", reasonsWithCounts(about?.skipped)],
      ["Every case up to", about?.sweep],
      ["Run", unique(runs.map((run) => `${run.finished.slice(0, 10)}, profile ${run.profile}, seed ${run.seed}`)).join("; ")],
    ]),
    about?.missed.length && collapsible(`${plural(about.missed.length, "kind")} of case that no dtype was tried with`, list(about.missed)),
  ];
}

const cellLinks = (cells, label) =>
  el("p", { class: "links" }, cells.map((cell) => el("a", { href: addressOf(addressOfCell(cell)), title: STATES[cell.state].word }, badge(cell.state, label(cell)))));

function answer(state) {
  const cell = askedCell(state);
  const { backend, op, dtype, seen } = cell;
  const cards = (divergences) => divergences.map((each) => divergenceCard(each, cell));
  const [valid, invalid] = [false, true].map((wanted) => seen.filter((each) => each.invalid === wanted));
  const unseen = cell.judged ? cell.divergences.filter((each) => !each.seen) : [];
  return [
    heading(2, `Will ${dtype ?? ""} ${op} match on ${backend.name}?`),
    el("p", { class: "lead", id: "answer" }, badge(cell.state), " ", shortAnswer(cell)),
    cell.findings.length && [heading(3, "New findings"), cell.findings.map(findingCard)],
    valid.length && [heading(3, "When it does not match"), cards(valid)],
    unseen.length && [
      heading(3, "Also on record"),
      quietNote(`These are recorded for ${op}, and their conditions can hold${dtype ? ` in ${dtype}` : ""}. No case here showed them.`),
      cards(unseen),
    ],
    invalid.length && [heading(3, "Invalid calls that it does not refuse"), cards(invalid)],
    whatWasTried(cell),
    heading(3, "Other dtypes"),
    cellLinks(data.ops[op].map((each) => cellOf(backend, op, each)), (each) => each.dtype),
    data.backends.length > 1 && [heading(3, "Other backends"), cellLinks(data.backends.map((each) => cellOf(each, op, dtype)), (each) => each.backend.name)],
    data.equivalents.some((row) => row.op === op) && p(link({ view: "equivalents", q: op }, "The same call in ONNX and TensorFlow")),
  ];
}
