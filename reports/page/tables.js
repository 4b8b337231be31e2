// The views that are plain tables.

function knownControls({ backend, state }) {
  const natures = ["bug", "convention"].map((name) => [name, STATES[name].word]);
  return [
    heading(2, "Known differences"),
    quietNote("Each of these has been looked into and recorded, so it does not fail the run. The manual calls them known divergences."),
    controls(search("Words", "NaN, pool…"), select("Backend", "backend", backendOptions("all"), backend), select("Kind", "state", [["", "any"], ...natures], state)),
  ];
}

function known({ backend, state, q }) {
  const shown = data.known.filter((entry) => (!backend || entry.backend === backend) && (!state || stateOfEntry(entry) === state) && matchesSearch(q, entry.id, entry.reason, entry.ops.map(namesOf)));
  const ops = (entry) => entry.ops.filter((op) => op in (backendNamed(entry.backend)?.ops ?? {})).map((op) => [link({ view: "op", op, backend: entry.backend }, op), " "]);
  const what = (entry) => [withCode(entry.reason), " ", upstreamLink(entry), entry.stale ? quietNote(`Out of date: its example ${entry.stale}.`) : lazyCollapsible("Repro", () => anyRepro(entry))];
  if (!shown.length) return el("p", { role: "status" }, "Nothing on record fits these filters.");
  return table(["backend", "kind", "what happens", "ops"], shown.map((entry) => [entry.backend, badge(stateOfEntry(entry)), what(entry), ops(entry)]));
}

function conventions() {
  const byTopic = unique(data.backends.flatMap((backend) => Object.keys(backend.conventions))).map((topic) => {
    const groups = groupBy(data.backends.filter((each) => topic in each.conventions), (each) => each.conventions[topic]);
    return [heading(3, topic), table(["backends", "what they do"], [...groups].map(([said, group]) => [group.map((each) => each.name).join(", "), withCode(said)]))];
  });
  return [
    heading(2, "Conventions"),
    quietNote("What each backend does where kernels commonly disagree. Each answer was measured on each of its ways to run the op, and on the shapes that kernels have their own paths for. Where those disagree, it says “varies”."),
    el("div", { class: "conventions" }, byTopic),
  ];
}

function coverage(backend) {
  const ops = Object.entries(backend.ops);
  const [classes, missed] = [(op) => op.classes, (op) => op.missed.length].map((of) => ops.reduce((sum, [, op]) => sum + of(op), 0));
  const rows = () => ops.map(([name, op]) => [name, `${op.classes - op.missed.length} of ${op.classes}`, op.missed.join("; "), [...op.domain, reasonsWithCounts(op.left_out)].filter(Boolean).join("; "), reasonsWithCounts(op.skipped)]);
  return lazyCollapsible(`${backend.name}: ${number(classes - missed)} of ${number(classes)}`, () => table(["op", "met", "not met", "left out", "skipped"], rows()));
}

function benchmark({ hardware, bandwidth, contestants, rows }) {
  const bar = (result) => result?.share === undefined
    ? result?.problem
    : el("div", { class: "bar" }, el("span", { style: `width: ${Math.min(result.share, 1.1) * 9}rem` }), `${Math.round(100 * result.share)}%`);
  return [
    heading(3, `Speed on ${hardware}, as a share of the ${number(Math.round(bandwidth / 1e9))} GB/s of a copy`),
    table(["workload", "dtype", ...contestants], rows.map((row) => [row.name, row.dtype, ...contestants.map((name) => bar(row.results[name]))])),
  ];
}

function runs() {
  const backends = data.backends.map((each) => [each.name, versionsOf(each).join(", "), each.hardware, each.note]);
  const absent = Object.entries(data.not_run).map(([name, why]) => [name, "", "", `Did not run: ${why}`]);
  const rows = data.runs.map((run) => [code(run.command), `${run.seconds} s`, run.finished, [run.platform, ...versionsOf(run)].join(", ")]);
  return [
    heading(2, "How this report was made"),
    table(["backend", "versions", "hardware", "note"], [...backends, ...absent]),
    heading(3, "Commands"),
    table(["command", "took", "finished", "on"], rows),
    heading(3, "Kinds of case that were met"),
    data.backends.map(coverage),
    data.benchmarks.map(benchmark),
  ];
}
