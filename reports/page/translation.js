// A call of one framework in the words of another, and how a backend does on those.

const opsOf = (spelling) => nonEmpty(spelling.steps.map((step) => step.op));
const opsOfRow = (row) => [row.op, ...Object.values(row.in).flatMap(({ same, differs }) => nonEmpty([same, differs]).flatMap(opsOf))];

// An op of the user's own may have a built-in one's name, without its meaning.
const TRANSLATIONS = JSON.parse($("#equivalents").textContent).filter((row) => opsOfRow(row).every((op) => data.groups?.[op] !== "Your own"));
const translationsOf = groupBy(TRANSLATIONS, (row) => row.op);
const WORST_FIRST = ["fails", "bug", "convention", "inconclusive", "conforms"];

// Returns the ops through which a backend runs one that it was not tried on. They were only confirmed to be the same in floats.
function rewriteOf(cell) {
  const { backend, op, dtype } = cell;
  if (cell.state !== "not-run" || !translationsOf.has(op) || (dtype && !/^b?float\d+$/.test(dtype))) return undefined;
  const runs = (spelling) => opsOf(spelling).every((each) => ran(cellOf(backend, each, dtype)));
  for (const dialect of ["tf", "onnx", "torch"]) {
    const forms = translationsOf.get(op).map((row) => row.in[dialect]?.same.filter(runs) ?? []);
    const cells = unique(forms.flat().flatMap(opsOf)).map((each) => cellOf(backend, each, dtype));
    const isWhole = forms.every((spellings) => spellings.some((each) => !each.only_if));
    const operators = inWords(cells.map((each) => operatorOf(each.op)));
    if (cells.length) return { dialect, cells, operators, isWhole, state: WORST_FIRST.find((state) => cells.some((each) => each.state === state)) };
  }
}

const REWRITTEN_OPS = [...translationsOf.keys()].filter((op) => data.backends.some((backend) => rewriteOf(cellOf(backend, op))));
const ANSWERED_OPS = unique([...OPS, ...REWRITTEN_OPS]);

function cellBadge(cell, text) {
  const rewrite = rewriteOf(cell);
  if (!rewrite) return badge(cell.state, text);
  const mark = badge(rewrite.state, `${text ?? STATES[rewrite.state].word}, rewritten${rewrite.isWhole ? "" : " in part"}`);
  mark.classList.add("rewritten");
  return mark;
}

// An op links to its results: on the backend in question, or else on all.
function spelt({ text, steps }, backend) {
  const named = (op, name) => (!OPS.includes(op) ? name : link(backend && op in backend.ops ? { view: "op", op, backend: backend.name } : { q: op }, name));
  const line = (...children) => el("div", { class: "step" }, children);
  if (text) return line(named(steps[0].op, code(text)));
  return steps.map(({ op, parts }, k) => (op ? line(k > 0 && "then ", named(op, operatorOf(op)), " ", code(parts.join(", "))) : line(code(parts[0]))));
}

function sameCall(spelling, backend) {
  const { only_if, open, steps } = spelling;
  return el(
    "div", { class: "spelling" },
    p(el("strong", {}, only_if ? `The same if ${only_if}:` : "The same:")),
    spelt(spelling, backend),
    steps[0].parts.includes("scales=[1, 1, *scale]") && quietNote("Some kernels ignore the scale of an axis that keeps its size, such as 7 at 1.1. Give 1 for that axis on both sides."),
    open && quietNote("At some sizes one of the two specifications also allows another result, as for ", code(open), "."),
  );
}

function otherCall(spelling, same, backend) {
  const isListed = same.some((each) => JSON.stringify(each.steps) === JSON.stringify(spelling.steps));
  const name = spelling.text || operatorOf(opsOf(spelling).at(-1));
  const padding = spelling.steps.at(-1).parts.find((part) => /^padding='/.test(part));
  return el(
    "div", { class: "spelling other" },
    isListed ? p(el("strong", {}, "Outside its condition, ", code(name), padding && [" with ", code(padding)], " differs:")) : [p(el("strong", {}, "Not the same:")), spelt(spelling, backend)],
    p("In place of ", code(spelling.at), spelling.how.includes("] is ") ? ", with data that counts 1, 2, 3…, " : ", ", withCode(spelling.how)),
  );
}

function translationTable(rows, dialects, backend) {
  const column = ({ same, differs }) => [
    same.length ? same.map((each) => sameCall(each, backend)) : p("None of the ops that opconform knows was found to mean the same."),
    differs && otherCall(differs, same, backend),
  ];
  const tried = (row) => quietNote(`Compared on ${row.tried} calls, in ${row.dtype}${row.ranks.length > 1 ? "" : `, where x has ${row.ranks[0]} axes`}.`);
  const cells = (row) => [[spelt(row.call, backend), tried(row)], ...dialects.map((each) => column(row.in[each]))];
  const about = [
    "This compares the ops' definitions, which a backend may depart from. It leaves out NaN, and ties between equal values.",
    "N, C and input_size are the batch, the channels and the spatial sizes of x, and the arithmetic is NumPy's.",
    [rows[0].dialect, ...dialects].includes("tf") && "TensorFlow and LiteRT take an image with its channels last, so x and the output are transposed.",
  ];
  return [el("div", { class: "translations" }, table([rows[0].dialect, ...dialects].map((each) => DIALECTS[each]), rows.map(cells))), quietNote(nonEmpty(about).join(" "))];
}

// For an op that the backend was not tried on, only the framework whose ops it runs is shown.
function translationsOfCell(cell) {
  const { backend, op, dtype } = cell;
  const rows = translationsOf.get(op);
  if (!rows) return undefined;
  const dialects = rewriteOf(cell) ? [rewriteOf(cell).dialect] : Object.keys(rows[0].in);
  const title = `The same call in ${dialects.map((each) => DIALECTS[each]).join(", and in ")}`;
  const others = unique(rows.flatMap((row) => dialects.flatMap((each) => row.in[each].same.flatMap(opsOf))));
  const results = others.map((each) => [each, data.backends.map((other) => cellOf(other, each, dtype)).filter(ran)]).filter(([, cells]) => cells.length);
  return [
    heading(3, title),
    translationTable(rows, dialects, backend),
    !rewriteOf(cell) && results.length && [heading(3, "How the backends do on those ops"), factList(results.map(([each, cells]) => [code(each), cellLinks(cells, (one) => one.backend.name)]))],
  ];
}

function equivalentsControls({ dialect, rank }) {
  return [
    heading(2, "The same call in another framework"),
    controls(
      search("Call", SEARCH_HINT),
      select("From", "dialect", Object.entries(DIALECTS), dialect),
      select("Spatial axes", "rank", [["", "2"], ["1", "1"], ["3", "3"]], rank),
    ),
  ];
}

function equivalents({ dialect, rank, q }) {
  const hasRank = ({ op }) => /[123]d/i.test(q ?? "") || (op.match(/\d(?=d)/)?.[0] ?? (rank || "2")) === (rank || "2");
  const fits = (row) => hasRank(row) && matchesSearch(q, namesOf(row.op), row.call.text, row.call.steps[0].parts);
  const rows = TRANSLATIONS.filter((row) => row.dialect === (dialect || "torch") && fits(row));
  if (!rows.length) return el("p", { role: "status" }, "No call that has been translated fits these filters.");
  return translationTable(rows, Object.keys(rows[0].in));
}
