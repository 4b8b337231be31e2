// Findings and known divergences, each with its example.

function grid({ title, rows }) {
  const meaning = { read: "read by the first wrong element", wrong: "wrong" };
  const body = rows.map((row) => el("tr", {}, row.map(({ text, mark }) => el("td", { class: mark, title: meaning[mark] }, text))));
  return el("table", { class: "grid" }, el("caption", {}, title), body);
}

const withoutBits = (text) => text.replace(/ \(0x[0-9a-f]+\)$/, "");

function whatWentWrong(example) {
  const [wrong] = example.elements;
  if (!wrong) return sentence(example.message);
  const [got, expected] = [wrong.got, wrong.expected].map(withoutBits);
  const shown = got === expected ? [wrong.got, wrong.expected] : [got, expected];
  return [code(wrong.at), ` is ${shown[0]}, and should be ${shown[1]}. `, sentence(wrong.reads.replace("the oracle", "the definition"))];
}

function exampleFacts(example, label) {
  const inputs = Object.entries(example.smallest?.inputs ?? {});
  const values = inputs.map(([name, tensor]) => el("div", {}, code(`${name} = ${JSON.stringify(tensor.data).replaceAll('"', "").replaceAll(",", ", ")}`)));
  return [[label, [code(example.call), example.route && `, on the backend's “${example.route}” path`, values]], ["Result", whatWentWrong(example)]];
}

function repro(paragraphs) {
  const script = paragraphs.join("\n\n");
  return [copyButton("Copy repro", () => script), collapsible("The repro, a script that needs only the backend", el("pre", { tabindex: 0 }, script))];
}

// Returns the repro of a known divergence from any op and dtype, with a note of what it calls.
function anyRepro(entry) {
  const further = Object.values(entry.applies ?? {}).flatMap((each) => Object.values(each.examples));
  const example = nonEmpty([entry.example, further]).find((each) => each.script.length);
  if (example) return [quietNote("This repro calls ", code(example.call), "."), repro(example.script)];
  if (entry.script.length) return [quietNote("This repro makes the recorded call, which did not go wrong in this run."), repro(entry.script)];
  return quietNote("There is no repro, since no call of this run showed it.");
}

function exampleExtras(example) {
  const marked = example.grids?.some(({ rows }) => rows.flat().some((cell) => cell.mark));
  return [
    example.weight_grids && el("div", { class: "grids", tabindex: 0 }, example.weight_grids.map(grid)),
    marked && el("div", { class: "grids", tabindex: 0 }, example.grids.map(grid)),
    marked && quietNote("Underlined: what the first wrong element should come from. Boxed: wrong."),
    example.script.length && repro(example.script),
    example.smallest && copyButton("Copy as a case file", () => JSON.stringify(example.smallest)),
  ];
}

function findingCard(finding) {
  const peers = Object.entries(finding.peers).filter(([, said]) => said !== "unsupported");
  const cell = { backend: backendNamed(finding.backend), op: finding.op };
  return el(
    "article", { class: "card", "data-state": "fails" },
    heading(3, link(addressOfCell(cell), `${finding.op} on ${finding.backend}`), `: ${finding.cause}`),
    factList([
      ["Fails", finding.fails],
      ...exampleFacts(finding, "Smallest case"),
      ["Cut short", finding.cut && sentence(finding.cut)],
      ["Hint", finding.hint && withCode(finding.hint)],
      ["Other backends", peers.map((pair) => pair.join(": ")).join("; ")],
      ["Saved as", [code(finding.repro), " and ", code(finding.case)]],
    ]),
    exampleExtras(finding),
  );
}

const NATURES = {
  bug: "known bug",
  convention: "differs by convention: the backend documents this",
  unspecified: "differs by convention: the documentation leaves this open",
};

function conditionOf({ applies, invalid }) {
  const rules = applies.breaks.map((rule) => `“${rule}”`).join(" or ");
  const parts = nonEmpty([invalid && `an invalid call, which breaks the rule ${rules}`, applies.when]);
  return parts.length ? withCode(`Only with ${parts.join(", and with ")}`) : "";
}

function upstreamLink(entry) {
  return /^https?:\/\//.test(entry.link) ? el("a", { href: entry.link, rel: "noreferrer" }, entry.link) : entry.link;
}

function divergenceCard(divergence, cell) {
  const { entry, example, count, dtypes } = divergence;
  return el(
    "article", { class: "card", "data-state": stateOfEntry(entry) },
    heading(4, withCode(entry.reason)),
    p(badge(stateOfEntry(entry), NATURES[entry.nature])),
    factList([
      ["When", conditionOf(divergence)],
      ["Dtypes", !cell.dtype && dtypes.join(", ")],
      ["How often", count && `${number(Math.min(count, cell.judged))} of the ${plural(cell.judged, "case")} tried, which aim at such edges`],
      ...(example ? exampleFacts(example, "Example") : []),
      ["Note", entry.intermittent && "It shows only at times, or on some machines, so its repro may pass."],
      ["Workaround", withCode(entry.workaround || "None is recorded.")],
      ["Upstream", upstreamLink(entry)],
      ["Recorded as", code(entry.id)],
    ]),
    example && exampleExtras(example),
    !example?.script.length && anyRepro(entry),
  );
}
