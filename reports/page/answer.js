// One op, dtype and backend: whether it matches, and exactly when not.

const askedCell = ({ op, dtype, backend }) => cellOf(backendNamed(backend) ?? data.backends[0], op || OPS[0], dtype);

function answerControls(state) {
  const cell = askedCell(state);
  const ops = inGroups(unique([...ANSWERED_OPS, cell.op])).map(([title, group]) => [title, asOptions(group)]);
  return controls(
    select("Op", "op", ops, cell.op),
    select("Dtype", "dtype", asOptions(DTYPES, "any"), cell.dtype),
    select("Backend", "backend", backendOptions(), cell.backend.name),
  );
}

const reasonsWithCounts = (counts) => Object.entries(counts ?? {}).slice(0, 6).map(([reason, n]) => `${reason} (${number(n)})`).join("; ");

// What a backend's file or adapter leaves out says nothing of the engine behind it.
function whyNotRun(cell) {
  const { backend, op, dtype } = cell;
  const [reason, declared] = [backend.lacks[op], backend.ops[op]?.dtypes];
  const unknown = `Not known: ${op} was not tried on ${backend.name}`;
  if (reason && reason !== "not implemented") return `${unknown}. The reason given: ${sentence(reason)}`;
  if (reason) return `${unknown}, because the code that connects it to opconform does not call this op. The engine itself may have it.`;
  if (dtype && !dtypesOf(op).includes(dtype)) return `The op is not defined for ${dtype}, or the run left that dtype out.`;
  if (declared && (dtype ? !declared.includes(dtype) : !declared.length)) return `${unknown} in ${dtype || "the chosen dtypes"}, which the code that connects it to opconform leaves out.`;
  return `${unknown}.${unfinishedNote(cell)}`;
}

function unfinishedNote({ backend, op }) {
  const skipped = reasonsWithCounts(backend.ops[op]?.skipped);
  if (!data.complete) return " The run did not finish, so more cases were planned.";
  return skipped ? ` More cases were planned, and skipped: ${skipped}.` : "";
}

function shortAnswer(cell) {
  const { state, n, judged, seen } = cell;
  const valid = seen.filter((each) => !each.invalid).length;
  if (state === "unsupported") return `${cell.backend.name} declined every call. The reasons, over all dtypes: ${reasonsWithCounts(cell.backend.ops[cell.op].unsupported)}.`;
  if (state === "not-run") return whyNotRun(cell);
  if (state === "fails") return `No. ${number(n.crashes + n.differs)} of ${plural(judged, "case")} failed, in a way that is not on record.`;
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
      ["Paths", routes.length && `The backend's main way to run the op, and also: ${routes.join(", ")}`],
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
  el("p", { class: "links" }, cells.map((cell) => el("a", { href: addressOf(addressOfCell(cell)), title: STATES[(rewriteOf(cell) ?? cell).state].word }, cellBadge(cell, label(cell)))));

function rewrittenAnswer({ backend, op }, { cells, operators, isWhole }) {
  const reach = isWhole ? "Here is how to rewrite the call." : "Here is how to rewrite some forms of the call. For others no way is known.";
  return `${backend.name} does this work with ${operators}, and was tried on ${cells.length > 1 ? "those" : "that"} in place of ${op}. ${reach}`;
}

// How the backend does on an op that stands in for the one that was asked about.
function standIn(cell) {
  const reasons = [...departures(cell)].map(([text, state]) => [badge(state, ""), " ", withCode(text)]);
  return el(
    "article", { class: "card", "data-state": cell.state },
    heading(4, link(addressOfCell(cell), `Will ${cell.dtype ?? ""} ${cell.op} match on ${cell.backend.name}?`)),
    p(badge(cell.state), " ", shortAnswer(cell)),
    list(reasons),
  );
}

function answer(state) {
  const cell = askedCell(state);
  const { backend, op, dtype, seen } = cell;
  const cards = (divergences) => divergences.map((each) => divergenceCard(each, cell));
  const [valid, invalid] = [false, true].map((wanted) => seen.filter((each) => each.invalid === wanted));
  const unseen = cell.judged ? cell.divergences.filter((each) => !each.seen) : [];
  const rewrite = rewriteOf(cell);
  return [
    heading(2, `Will ${dtype ?? ""} ${op} match on ${backend.name}?`),
    el("p", { class: "lead", id: "answer" }, cellBadge(cell), " ", rewrite ? rewrittenAnswer(cell, rewrite) : shortAnswer(cell)),
    !ran(cell) && translationsOfCell(cell),
    rewrite && [heading(3, `How ${backend.name} does on ${rewrite.operators}`), rewrite.cells.map(standIn)],
    cell.findings.length && [heading(3, "New findings"), cell.findings.map(findingCard)],
    valid.length && [heading(3, "When it does not match"), cards(valid)],
    unseen.length && [
      heading(3, "Also on record"),
      quietNote(`These are recorded for ${op}, and their conditions can hold${dtype ? ` in ${dtype}` : ""}. No case here showed them.`),
      cards(unseen),
    ],
    invalid.length && [heading(3, "Invalid calls that it does not refuse"), cards(invalid)],
    ran(cell) && translationsOfCell(cell),
    !rewrite && whatWasTried(cell),
    dtypesOf(op).length && [heading(3, "Other dtypes"), cellLinks(dtypesOf(op).map((each) => cellOf(backend, op, each)), (each) => each.dtype)],
    data.backends.length > 1 && [heading(3, "Other backends"), cellLinks(data.backends.map((each) => cellOf(each, op, dtype)), (each) => each.backend.name)],
  ];
}
